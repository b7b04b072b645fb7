#!/usr/bin/env bash
# Runs @PROGRAM@ on a machine that has a GPU and no Rust. Arguments go to the program.
#
# For a runner that is offline, put these beside this script:
#   cuda*.tar*   an archive of bin/tileiras, bin/ptxas and lib/libnvvm.so.4
#   *.whl        Python packages that the peers need, such as cuda-tile
set -euo pipefail
shopt -s nullglob
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

archives=("$here"/cuda*.tar*)
if [[ -z ${CUTILE_TILEIRAS_PATH:-} ]] && ((${#archives[@]})); then
  tar -xf "${archives[-1]}" -C "$work"
  export CUTILE_TILEIRAS_PATH=$work/bin/tileiras
fi

wheels=("$here"/*.whl)
if ((${#wheels[@]})); then
  # Python would import a pip.py from the working folder.
  (cd "$work" && python3 -m pip install --quiet --no-index --no-deps --no-compile --target site "${wheels[@]}")
  export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH}
fi

for packed in "$here/@PROGRAM@.gz" "$here"/*.so.gz; do
  gzip -dc "$packed" >"$work/$(basename "$packed" .gz)"
done
chmod +x "$work/@PROGRAM@"
"$work/@PROGRAM@" "$@"

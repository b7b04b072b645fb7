"""Records the metadata that CuTe DSL 4.6.0 writes, in `../data/dsl-4.6.0.txt`. It needs no GPU.

    python3 -m pip install nvidia-cutlass-dsl==4.6.0
    python3 crates/warptile-iket/tests/nvidia/record_dsl.py

Each case lists its events in order of first use, and then the arrays of the DSL's PTX, in hex.
"""

import importlib.metadata
import os
import re
import tempfile
from pathlib import Path

import cutlass
from cutlass import cute
from cutlass.cute.experimental import iket

RELEASE = "4.6.0"
PAYLOADS = {
    "none": None,
    "i8": cutlass.Int8,
    "u8": cutlass.Uint8,
    "i16": cutlass.Int16,
    "u16": cutlass.Uint16,
    "i32": cutlass.Int32,
    "u32": cutlass.Uint32,
    "i64": cutlass.Int64,
    "u64": cutlass.Uint64,
    "f32": cutlass.Float32,
    "f64": cutlass.Float64,
}

Event = tuple[str, str, str]
KINDS = ["push", "mark", "range"]
NATIVE = [(KINDS[at % 3], ty, f"{ty}_event") for at, ty in enumerate(PAYLOADS)]
NATIVE += [("range", "none", "token"), ("push", "none", "stack")]
NATIVE += [("mark", "none", "a b.c"), ("push", "none", "é" * 16)]
CASES = {
    "native": NATIVE,
    "extended": NATIVE + [("mark", "none", f"m{at}") for at in range(16)],
}


def annotate(events: list[Event], thread: cutlass.Int32) -> None:
    for kind, ty, name in events:
        make = PAYLOADS[ty]
        payload = [make(thread)] if make else []
        if kind == "mark":
            iket.mark(name, *payload)
        elif kind == "push":
            iket.range_push(name, *payload)
            iket.range_pop()
        else:
            iket.range_end(iket.range_start(name, *payload), *payload)


def ptx_of(events: list[Event]) -> str:
    @cute.kernel
    def kernel() -> None:
        annotate(events, cute.arch.thread_idx()[0])

    @cute.jit
    def launch() -> None:
        kernel().launch(grid=[1, 1, 1], block=[32, 1, 1])

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        cute.compile(launch, options=f"iket --keep-ptx --gpu-arch=sm_90a --dump-dir={folder}")
        os.chdir("/")
        return next(Path(folder).glob("*.ptx")).read_text()


def main() -> None:
    assert importlib.metadata.version("nvidia-cutlass-dsl") == RELEASE
    record = Path(__file__).resolve().parent.parent / "data" / f"dsl-{RELEASE}.txt"
    lines = []
    for case, events in CASES.items():
        lines += [f"case {case}", *("event " + " ".join(event) for event in events)]
        arrays = re.findall(r"(__iket_\S+)\[(\d+)\] = \{(.*?)\}", ptx_of(events))
        for symbol, size, values in sorted(arrays):
            data = bytes(map(int, values.split(","))).ljust(int(size), b"\0")
            lines.append(f"array {symbol} {data.hex()}")
    record.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

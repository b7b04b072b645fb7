"""Runs the peers for gpu-bench, which sends one request a line and reads one JSON line back.

`compile WORK...` compiles what it can for those works ahead of time.
`prepare WORK` makes and checks that work's contenders, and lists them as [who, setting].
`expected` gives the result that they were checked against, flattened.
`time INDEX WARM_UP SAMPLES FLUSH_BYTES` gives one contender's samples in milliseconds.
`calls ROUNDS` times `python-call`, and gives [who, microseconds in each round] for each contender.
`first WORK...` gives the seconds of each work's first launch on cold caches.
"""

import importlib
import json
import math
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import cold_start
import plain_search
import sweep
import torch
from contest import Contender, Work
from timing import sample


@cache
def works() -> dict[str, Callable[[], Work]]:
    """They are imported at first use, since the `plain-` family needs no cuTile Python."""
    return {
        name: work
        for script in Path(__file__).parent.glob("works_*.py")
        for name, work in importlib.import_module(script.stem).WORKS.items()
    }


def prepare(work: str) -> tuple[torch.Tensor, list[Contender]]:
    if work in plain_search.KERNELS:
        return torch.empty(0), [("triton", *plain_search.best(work))]
    make = sweep.find(work) or works().get(work)
    if make is None:
        return torch.empty(0), []
    output, expected, contenders = make()
    for who, setting, run in contenders:
        output.fill_(math.nan)
        made = run()
        found = made if isinstance(made, torch.Tensor) else output
        error = ((found.float() - expected).norm() / expected.norm()).item()
        if not error < 2e-2:
            sys.exit(f"{work} by {who} {setting} has a relative error of {error}")
    return expected, contenders


def replies() -> Iterator[object]:
    expected = torch.empty(0)
    contenders: list[Contender] = []
    for line in sys.stdin:
        verb, *words = line.split()
        if verb == "prepare":
            expected, contenders = prepare(words[0])
            yield [contender[:2] for contender in contenders]
        elif verb == "compile":
            plain_search.compile_ahead(words)
            yield None
        elif verb == "calls":
            yield importlib.import_module("python_call").measure(int(words[0]))
        elif verb == "first":
            yield cold_start.measure(words)
        elif verb == "expected":
            yield expected.flatten().tolist()
        else:
            index, warm_up, count, flush_bytes = map(int, words)
            yield sample(contenders[index][2], warm_up, count, flush_bytes)


if __name__ == "__main__":
    for reply in replies():
        print(json.dumps(reply), flush=True)

"""The time from a call to its first result on cold caches, for Triton's `plain-` kernels."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import plain_search
import torch


def measure(works: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        cold = os.environ | {"TRITON_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        return json.loads(subprocess.check_output([sys.executable, __file__, *works], env=cold))


def seconds(name: str) -> float:
    """It takes the first tiling, and Triton's default warps and stages."""
    run = partial(plain_search.problem(name).run, *plain_search.KERNELS[name].tilings[0])
    torch.cuda.synchronize()
    start = time.perf_counter()
    run()
    torch.cuda.synchronize()
    taken = time.perf_counter() - start
    plain_search.check(name, run)
    return taken


if __name__ == "__main__":
    print(json.dumps([seconds(name) for name in sys.argv[1:]]))

"""Finds Triton's best tiles, warps and stages for each kernel of the `plain-` family.

Run alone, it prints each best time. Its arguments are parts of the names to run.
"""

import math
import multiprocessing
import os
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from typing import Any

import plain_attention
import plain_gemm
import plain_rows
import plain_spatial
import torch
from plain import Problem
from timing import sample
from triton.runtime.errors import OutOfResources

KERNELS = {
    f"plain-{name}": kernel
    for module in (plain_attention, plain_gemm, plain_rows, plain_spatial)
    for name, kernel in module.KERNELS.items()
}
# The most processes that compile. Each has a context, and a problem's tensors, on the GPU.
MOST_PROCESSES = 16
# Launches to warm up, launches to time and bytes to flush, for a look at each variant.
GLANCE = (1, 5, 128 << 20)


@lru_cache(maxsize=1)
def problem(name: str) -> Problem:
    return KERNELS[name].problem()


def variant(name: str, number: int) -> tuple[str, Callable[[], Any]] | None:
    """A variant's setting and how to run it, unless it does not fit on the GPU. It is run once."""
    tiling, options = KERNELS[name].variants()[number]
    run = partial(problem(name).run, *tiling, **options)
    try:
        run()
    except OutOfResources:
        return None
    return "{}, {} warps, {} stages".format("x".join(map(str, tiling)), *options.values()), run


def fill_cache(name: str, number: int) -> None:
    variant(name, number)


def compile_ahead(works: list[str]) -> None:
    """Fills Triton's disk cache with the variants of `works`, on all cores."""
    jobs = [(name, n) for name in KERNELS for n in range(len(KERNELS[name].variants()))]
    # A process that has used CUDA cannot fork, and a new one would import torch again.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "triton"])
    with ProcessPoolExecutor(min(os.cpu_count() or 1, MOST_PROCESSES), context) as pool:
        for job in [pool.submit(fill_cache, *job) for job in jobs if job[0] in works]:
            job.result()


def check(name: str, run: Callable[[], Any]) -> None:
    made = problem(name)
    for output in made.outputs:
        output.fill_(math.nan if output.is_floating_point() else -1)
    for output in made.accumulators:
        output.zero_()
    run()
    for found, expected in zip(made.outputs, made.expected(), strict=True):
        error = ((found.float() - expected).norm() / expected.norm()).item()
        if not error < 2e-2:
            sys.exit(f"{name} by triton has a relative error of {error}")


def best(name: str) -> tuple[str, Callable[[], Any]]:
    """The setting of the fastest variant and how to run it, once its results are checked."""
    variants = filter(None, (variant(name, n) for n in range(len(KERNELS[name].variants()))))
    setting, run = min(variants, key=lambda it: statistics.median(sample(it[1], *GLANCE)))
    check(name, run)
    return setting, run


if __name__ == "__main__":
    chosen = [name for name in KERNELS if any(part in name for part in sys.argv[1:] or [""])]
    compile_ahead(chosen)
    print(torch.cuda.get_device_name())
    for name in chosen:
        setting, run = best(name)
        micros = 1e3 * statistics.median(sample(run, 5, 20, 256 << 20))
        print(f"{name:<30}{micros:>9.1f} us  {setting}", flush=True)

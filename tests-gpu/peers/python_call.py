"""The host's time for a plain call from Python, of one small kernel with three tensors."""

import math
import random
import statistics
import sys
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl
import warptile_tests
from triton.language import constexpr, tensor

LENGTH = 1024
# Far fewer calls than fill the driver's queue, so the host never waits for the GPU.
BATCH = 200
BATCHES = 10
# At least 100 ms of any GPU's clock.
BUSY_CYCLES = 300_000_000


@triton.jit
def add(z: tensor, x: tensor, y: tensor, length: tensor, width: constexpr) -> None:
    at = tl.program_id(0) * width + tl.arange(0, width)
    inside = at < length
    tl.store(z + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


def microseconds(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(BATCH):
        call()
    return (time.perf_counter() - start) * 1e6 / BATCH


def measure(rounds: int) -> list[tuple[str, list[float]]]:
    z, x, y = (torch.randn(LENGTH, device="cuda") for _ in range(3))
    calls: dict[str, Callable[[], object]] = {
        "warptile": lambda: warptile_tests.add(z, x, y),
        "triton": lambda: add[(1,)](z, x, y, LENGTH, LENGTH),
    }
    for who, call in calls.items():
        z.fill_(math.nan)
        call()
        if not torch.equal(z, x + y):
            sys.exit(f"python-call by {who} is wrong")
        torch.cuda._sleep(BUSY_CYCLES)
        call()
        if torch.cuda.current_stream().query():
            sys.exit(f"python-call by {who} waits for the GPU")

    medians: dict[str, list[float]] = {who: [] for who in calls}
    order = random.Random(1)
    for _ in range(rounds):
        samples: dict[str, list[float]] = {who: [] for who in calls}
        for who in order.sample(list(calls) * BATCHES, len(calls) * BATCHES):
            samples[who].append(microseconds(calls[who]))
        for who in calls:
            medians[who].append(statistics.median(samples[who]))
    return list(medians.items())

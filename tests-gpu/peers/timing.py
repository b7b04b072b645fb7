"""One turn of one contender, timed as gpu-bench times its own."""

from collections.abc import Callable
from typing import Any

import torch


def sample(run: Callable[[], Any], warm_up: int, count: int, flush_bytes: int) -> list[float]:
    flush = torch.empty(flush_bytes // 4, device="cuda", dtype=torch.int32)
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    for start, end in pairs[:1] * warm_up + pairs:
        flush.zero_()
        start.record()
        run()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]

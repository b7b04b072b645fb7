"""What each `plain_*.py` uses. Its `KERNELS` mirrors the file of that name in `src/plain`.

Sizes are constants of each kernel, and a load has a mask only where the benchmark's sizes need one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Tiling = tuple[int, ...]


@dataclass
class Problem:
    outputs: list[torch.Tensor]
    # The right value of each output.
    expected: Callable[[], list[torch.Tensor]]
    # Queues one run, given the tile sizes and, by keyword, Triton's options.
    run: Callable[..., Any]
    # The outputs that the kernel adds to.
    accumulators: Sequence[torch.Tensor] = ()


@dataclass
class Kernel:
    problem: Callable[[], Problem]
    tilings: Sequence[Tiling]
    warps: Sequence[int] = (4, 8)
    stages: Sequence[int] = (3,)

    def variants(self) -> list[tuple[Tiling, dict[str, int]]]:
        return [
            (tiling, {"num_warps": warps, "num_stages": stages})
            for tiling in self.tilings
            for warps in self.warps
            for stages in self.stages
        ]


def normal(*shape: int, dtype: Any = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device="cuda").to(dtype)


def integers(low: int, high: int, *shape: int, dtype: Any = torch.int32) -> torch.Tensor:
    return torch.randint(low, high, shape, device="cuda").to(dtype)

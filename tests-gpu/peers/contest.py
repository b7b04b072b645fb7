"""What each `works_*.py` uses. Its `WORKS` maps a work's name to a function that makes it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

# Who, with what setting, and how to queue one run.
Contender = tuple[str, str, Callable[[], Any]]
# The tensor that a contender writes unless it returns one, the right result, and the contenders.
Work = tuple[torch.Tensor, torch.Tensor, list[Contender]]


def launcher(kernel: Any, blocks: int, *args: Any) -> Callable[[], Any]:
    import cuda.tile as ct  # The `plain-` family runs without it.

    return partial(ct.launch, torch.cuda.current_stream(), (blocks,), kernel, args)

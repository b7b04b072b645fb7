"""Softmax and RMSNorm, and a plain copy of as many bytes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import cuda.tile as ct
import torch
import triton
import triton.language as tl
from contest import Contender, Work, launcher

ROWS, COLUMNS = 65_536, 4096
WARPS = [4, 8, 16]
OCCUPANCIES = [None, 8, 16]
LOG2_E = math.log2(math.e)


def triton_rows(
    x: tl.tensor,
    weights: tl.tensor,
    y: tl.tensor,
    width: tl.constexpr,
    norms: tl.constexpr,
    policy: tl.constexpr,
) -> None:
    along = tl.arange(0, width)
    places = tl.program_id(0) * width + along
    row = tl.load(x + places, eviction_policy=policy).to(tl.float32)
    if norms:
        row *= tl.rsqrt(tl.sum(row * row) / width + 1e-5) * tl.load(weights + along)
    else:
        row = tl.exp(row - tl.max(row))
        row *= 1.0 / tl.sum(row)
    tl.store(y + places, row)


def tile_softmax(x: Any, y: Any) -> None:
    row = ct.load(x, (ct.bid(0), 0), (1, COLUMNS), allow_tma=False).astype(ct.float32)
    row = ct.exp2((row - ct.max(row, axis=1, keepdims=True)) * LOG2_E, flush_to_zero=True)
    row = row * (1.0 / ct.sum(row, axis=1, keepdims=True))
    ct.store(y, (ct.bid(0), 0), row.astype(y.dtype), allow_tma=False)


def rows(norms: bool) -> Work:
    x, y = (torch.randn(ROWS, COLUMNS, device="cuda", dtype=torch.bfloat16) for _ in range(2))
    weights, kernel = x[0].clone(), triton.jit(triton_rows)[(ROWS,)]
    if norms:
        expected = torch.nn.functional.rms_norm(x.float(), [COLUMNS], weights.float(), 1e-5)
    else:
        expected = x.float().softmax(1)
    contenders: list[Contender] = [
        (
            who,
            f"{warps} warps",
            partial(kernel, x, weights, y, COLUMNS, norms, policy, num_warps=warps),
        )
        for who, policy in (("triton", ""), ("triton-evict-last", "evict_last"))
        for warps in WARPS
    ]
    contenders.append(("copy", "", partial(torch.Tensor.copy_, y, expected.bfloat16())))
    if not norms:
        for occupancy in OCCUPANCIES:
            run = launcher(ct.kernel(occupancy=occupancy)(tile_softmax), ROWS, x, y)
            contenders.append(("cutile-python", f"occupancy {occupancy}", run))
    return y, expected, contenders


WORKS: dict[str, Callable[[], Work]] = {
    "softmax-bf16": partial(rows, False),
    "rmsnorm-bf16": partial(rows, True),
}

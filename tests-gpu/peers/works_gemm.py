"""Matrix products."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cuda.tile as ct
import torch
from contest import Contender, Work, launcher

# Tile rows, tile columns, occupancy, cluster size and worker warps.
GEMM_SETTINGS = [
    (128, 128, 2, 1, 4),
    (128, 256, 1, 1, 8),
    (256, 128, 1, 1, 8),
    (256, 256, 1, 2, 8),
]


def tile_gemm(a: Any, b: Any, c: Any, bm: ct.Constant[int], bn: ct.Constant[int]) -> None:
    band = 8 * ct.cdiv(c.shape[1], bn)
    i = ct.bid(0) // band * 8 + ct.bid(0) % 8
    j = ct.bid(0) % band // 8
    acc = ct.full((bm, bn), 0, dtype=ct.float32)
    for k in range(ct.cdiv(a.shape[1], 64)):
        acc = ct.mma(ct.load(a, (i, k), (bm, 64)), ct.load(b, (k, j), (64, bn)), acc)
    ct.store(c, (i, j), acc.astype(c.dtype))


def gemm(size: int) -> Work:
    a, b, c = (torch.randn(size, size, device="cuda", dtype=torch.bfloat16) for _ in range(3))
    contenders: list[Contender] = [("cublas", "", partial(torch.mm, a, b, out=c))]
    for bm, bn, occupancy, cluster, warps in GEMM_SETTINGS:
        kernel = ct.kernel(occupancy=occupancy, num_ctas=cluster, num_worker_warps=warps)(tile_gemm)
        setting = f"{bm}x{bn}x64, occupancy {occupancy}, cluster {cluster}, {warps} warps"
        run = launcher(kernel, (size // bm) * (size // bn), a, b, c, bm, bn)
        contenders.append(("cutile-python", setting, run))
    return c, a.float() @ b.float(), contenders


def projection(m: int, n: int, k: int) -> Work:
    x, weights, y = (
        torch.randn(shape, device="cuda", dtype=torch.bfloat16)
        for shape in ((m, k), (n, k), (m, n))
    )
    run = partial(torch.mm, x, weights.t(), out=y)
    return y, x.float() @ weights.float().t(), [("cublas", "", run)]


def fp8(size: int, fast: bool) -> Work:
    a, b = (torch.randn(size, size, device="cuda").to(torch.float8_e4m3fn) for _ in range(2))
    c = torch.empty(size, size, device="cuda", dtype=torch.bfloat16)
    one = torch.ones((), device="cuda")
    run = partial(torch._scaled_mm, a, b.t(), one, one, out_dtype=c.dtype, out=c)
    contenders: list[Contender] = [("cublas", "", partial(run, use_fast_accum=fast))]
    return c, a.float() @ b.float().t(), contenders


WORKS: dict[str, Callable[[], Work]] = {
    "gemm-bf16-4096": partial(gemm, 4096),
    "gemm-bf16-8192": partial(gemm, 8192),
    "gemm-fp8-8192": partial(fp8, 8192, False),
    "gemm-fp8-8192-fast": partial(fp8, 8192, True),
    **{
        f"gemm-llm-{m}x{n}x{k}": partial(projection, m, n, k)
        for m in (512, 4096)
        for n, k in ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336))
    },
}

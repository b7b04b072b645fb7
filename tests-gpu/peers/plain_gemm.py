"""Matrix products."""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from plain import Kernel, Problem, integers, normal
from triton.language import constexpr, tensor


@triton.jit
def grouped_tile(m: constexpr, n: constexpr, bm: constexpr, bn: constexpr) -> Any:
    """This block's rows and columns. Tiles are handed out down bands of 8."""
    band = 8 * tl.cdiv(n, bn)
    top, place = tl.program_id(0) // band * 8, tl.program_id(0) % band
    height = tl.minimum(tl.cdiv(m, bm) - top, 8)
    return (top + place % height) * bm + tl.arange(0, bm), place // height * bn + tl.arange(0, bn)


def blocks(m: int, n: int, bm: int, bn: int) -> int:
    return triton.cdiv(m, bm) * triton.cdiv(n, bn)


@triton.jit
def gemm(
    c: tensor,
    a: tensor,
    b: tensor,
    extra: tensor,
    kind: constexpr,
    m: constexpr,
    n: constexpr,
    k: constexpr,
    as_weights: constexpr,
    bm: constexpr,
    bn: constexpr,
    bk: constexpr,
) -> None:
    """`extra` holds the bias, the experts or the rows, as `kind` says."""
    rows, columns = grouped_tile(m, n, bm, bn)
    along, sources, batch = tl.arange(0, bk), rows, tl.program_id(1)
    if kind == "gathered":
        sources = tl.load(extra + rows)
    if kind == "grouped":
        b += tl.load(extra + tl.min(rows) // 128) * (k * n)
    left = a + batch * (m * k) + sources[:, None] * k + along[None, :]
    right = b + batch * (k * n)
    if as_weights:
        right += along[:, None] + columns[None, :] * k
    else:
        right += along[:, None] * n + columns[None, :]
    acc = tl.zeros((bm, bn), tl.int32 if kind == "int8" else tl.float32)
    for _ in range(k // bk):
        if kind == "fp8":
            # Without this, the tensor cores would keep the whole sum in fewer bits than f32's.
            acc = tl.dot(tl.load(left), tl.load(right), acc, max_num_imprecise_acc=bk)
        else:
            acc = tl.dot(tl.load(left), tl.load(right), acc, out_dtype=acc.dtype)
        left += bk
        right += bk if as_weights else bk * n
    if kind == "silu":
        acc += tl.load(extra + columns)[None, :]
        acc *= tl.sigmoid(acc)
    tl.store(c + batch * (m * n) + rows[:, None] * n + columns[None, :], acc)


def runner(kind: str, c: Any, a: Any, b: Any, extra: Any = None) -> Any:
    (m, n), k, batch = c.shape[-2:], a.shape[-1], c.shape[:-2].numel()
    return lambda bm, bn, bk, **options: gemm[blocks(m, n, bm, bn), batch](
        c, a, b, extra, kind, m, n, k, b.stride(-2) == 1, bm, bn, bk, **options
    )


def linear(m: int = 8192, n: int = 4096, k: int = 2048) -> Problem:
    x, weights, y = normal(m, k), normal(n, k).t(), normal(m, n)
    bias = normal(n, dtype=torch.float32)
    return Problem(
        [y],
        lambda: [torch.nn.functional.silu(x.float() @ weights.float() + bias)],
        runner("silu", y, x, weights, bias),
    )


def batched(batch: int = 64, m: int = 1024, n: int = 1024, k: int = 512) -> Problem:
    a, b, c = normal(batch, m, k), normal(batch, k, n), normal(batch, m, n)
    return Problem([c], lambda: [a.float() @ b.float()], runner("", c, a, b))


def grouped(kinds: int = 8, m: int = 16_384, n: int = 2048, k: int = 2048) -> Problem:
    x, weights, y = normal(m, k), normal(kinds, k, n), normal(m, n)
    experts = kinds - 1 - torch.arange(m // 128, device=x.device).int() * kinds // (m // 128)
    return Problem(
        [y],
        lambda: [(x.view(kinds, -1, k).float() @ weights.flip(0).float()).view(m, n)],
        runner("grouped", y, x, weights, experts),
    )


def gathered(m: int = 8192, n: int = 2048, k: int = 4096) -> Problem:
    x, weights, y = normal(m, k), normal(k, n), normal(m, n)
    rows = torch.randperm(m, device=x.device).int()
    run = runner("gathered", y, x, weights, rows)
    return Problem([y], lambda: [x[rows].float() @ weights.float()], run)


def typed(kind: str, factor: Any, result: Any, size: int = 4096) -> Problem:
    draw = partial(integers, -128, 128) if kind == "int8" else normal
    a, b, c = (draw(size, size, dtype=dtype) for dtype in (factor, factor, result))
    return Problem([c], lambda: [a.float() @ b.float().t()], runner(kind, c, a, b.t()))


@triton.jit
def gemm_part(
    c: tensor,
    a: tensor,
    b: tensor,
    first: tensor,
    steps: tensor,
    is_split: constexpr,
    m: constexpr,
    n: constexpr,
    k: constexpr,
    bm: constexpr,
    bn: constexpr,
    bk: constexpr,
) -> None:
    rows, columns = grouped_tile(m, n, bm, bn)
    acc = tl.zeros((bm, bn), tl.float32)
    for step in range(steps):
        along = (first + tl.program_id(1) * steps + step) * bk + tl.arange(0, bk)
        left = tl.load(a + rows[:, None] * k + along[None, :])
        acc = tl.dot(left, tl.load(b + along[:, None] * n + columns[None, :]), acc)
    if is_split:
        tl.atomic_add(c + rows[:, None] * n + columns[None, :], acc, sem="relaxed")
    else:
        tl.store(c + rows[:, None] * n + columns[None, :], acc)


def split(parts: int = 16, m: int = 512, n: int = 512, k: int = 65_536) -> Problem:
    a, b, c = normal(m, k), normal(k, n), normal(m, n, dtype=torch.float32)

    def run(bm: int, bn: int, bk: int, **options: int) -> None:
        launch = gemm_part[blocks(m, n, bm, bn), parts]
        launch(c, a, b, 0, k // bk // parts, True, m, n, k, bm, bn, bk, **options)

    return Problem([c], lambda: [a.float() @ b.float()], run, [c])


def offset(start: int = 128, m: int = 4096, n: int = 4096, k: int = 4224) -> Problem:
    a, b, c = normal(m, k), normal(k, n), normal(m, n)

    def run(bm: int, bn: int, bk: int, **options: int) -> None:
        launch = gemm_part[(blocks(m, n, bm, bn),)]
        launch(c, a, b, start // bk, (k - start) // bk, False, m, n, k, bm, bn, bk, **options)

    return Problem([c], lambda: [a[:, start:].float() @ b[start:].float()], run)


@triton.jit
def gemm_odd(
    c: tensor,
    a: tensor,
    b: tensor,
    m: constexpr,
    n: constexpr,
    k: constexpr,
    bm: constexpr,
    bn: constexpr,
    bk: constexpr,
) -> None:
    rows, columns = grouped_tile(m, n, bm, bn)
    rows, columns = rows[:, None], columns[None, :]
    acc = tl.zeros((bm, bn), tl.float32)
    for start in range(0, k, bk):
        across, down = start + tl.arange(0, bk)[None, :], start + tl.arange(0, bk)[:, None]
        left = tl.load(a + rows * k + across, (rows < m) & (across < k), 0.0)
        acc = tl.dot(left, tl.load(b + down * n + columns, (down < k) & (columns < n), 0.0), acc)
    tl.store(c + rows * n + columns, acc, (rows < m) & (columns < n))


def odd(m: int = 3001, n: int = 3003, k: int = 2999) -> Problem:
    a, b, c = normal(m, k), normal(k, n), normal(m, n)

    def run(bm: int, bn: int, bk: int, **options: int) -> None:
        gemm_odd[(blocks(m, n, bm, bn),)](c, a, b, m, n, k, bm, bn, bk, **options)

    return Problem([c], lambda: [a.float() @ b.float()], run)


@triton.jit
def gemm_int4(
    y: tensor,
    x: tensor,
    packed: tensor,
    scales: tensor,
    parts: constexpr,
    m: constexpr,
    n: constexpr,
    k: constexpr,
    bm: constexpr,
    bn: constexpr,
    bk: constexpr,
) -> None:
    rows, columns = grouped_tile(m, n, bm, bn)
    rows, columns = rows[:, None], columns[None, :]
    shifts = tl.arange(0, 8)[None, :, None] * 4
    acc = tl.zeros((bm, bn), tl.float32)
    for step in range(k // bk // parts):
        start = tl.program_id(1) * (k // parts) + step * bk
        left = tl.load(x + rows * k + start + tl.arange(0, bk)[None, :])
        words = tl.load(packed + (start // 8 + tl.arange(0, bk // 8)[:, None]) * n + columns)
        levels = tl.reshape(((words[:, None, :] >> shifts) & 15) - 8, (bk, bn))
        acc = tl.dot(
            left, levels.to(left.dtype) * tl.load(scales + start // 128 * n + columns), acc
        )
    if parts > 1:
        tl.atomic_add(y + rows * n + columns, acc, sem="relaxed")
    else:
        tl.store(y + rows * n + columns, acc)


def int4(parts: int = 1, m: int = 4096, n: int = 4096, k: int = 4096) -> Problem:
    x, packed, scales = normal(m, k), integers(-(2**31), 2**31, k // 8, n), normal(k // 128, n)
    y = normal(m, n, dtype=torch.float32) if parts > 1 else normal(m, n)

    def expected() -> list[torch.Tensor]:
        levels = torch.stack([(packed >> shift & 15) - 8 for shift in range(0, 32, 4)], 1)
        return [x.float() @ (levels.view(-1, 128, n) * scales[:, None].float()).view(k, n)]

    def run(bm: int, bn: int, bk: int, **options: int) -> None:
        launch = gemm_int4[blocks(m, n, bm, bn), parts]
        launch(y, x, packed, scales, parts, m, n, k, bm, bn, bk, **options)

    return Problem([y], expected, run, [y] if parts > 1 else [])


TILES = [(128, 128, 64), (128, 256, 64)]
BYTE_TILES = [(128, 128, 128), (128, 256, 128)]
pipelined = partial(Kernel, stages=(3, 4))

KERNELS = {
    "linear-silu": pipelined(linear, TILES),
    "gemm-batched": pipelined(batched, TILES),
    "gemm-split-k": pipelined(split, TILES),
    "gemm-grouped": pipelined(grouped, TILES),
    "gemm-gathered": pipelined(gathered, TILES),
    "gemm-offset": pipelined(offset, TILES),
    "gemm-odd": Kernel(odd, [(128, 128, 32), (128, 128, 64)], stages=(1, 3)),
    "gemm-int4": pipelined(int4, [(128, 128, 64), (256, 128, 64)]),
    "gemm-int4-decode": pipelined(
        partial(int4, 8, 16, 14_336, 8192), [(16, 64, 128), (16, 128, 128), (16, 128, 64)], (2, 4)
    ),
    "gemm-tf32": pipelined(
        partial(typed, "", torch.float32, torch.float32), [(128, 128, 32), (128, 256, 32)]
    ),
    "gemm-fp8": pipelined(
        partial(typed, "fp8", torch.float8_e4m3fn, torch.bfloat16),
        [(128, 128, 128), (64, 128, 128)],
    ),
    "gemm-int8": pipelined(partial(typed, "int8", torch.int8, torch.int32), BYTE_TILES),
}

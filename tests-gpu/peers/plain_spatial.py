"""Kernels that read an element's neighbours, or move it."""

import torch
import triton
import triton.language as tl
from plain import Kernel, Problem, normal
from torch.nn import functional
from triton.language import constexpr, tensor


@triton.jit
def stencil(y: tensor, x: tensor, m: constexpr, n: constexpr, bm: constexpr, bn: constexpr) -> None:
    rows = tl.program_id(1) * bm + tl.arange(0, bm)[:, None]
    columns = tl.program_id(0) * bn + tl.arange(0, bn)[None, :]
    at = x + rows * n + columns
    vertical = tl.load(at - n, rows > 0, 0.0) + tl.load(at + n, rows < m - 1, 0.0)
    horizontal = tl.load(at - 1, columns > 0, 0.0) + tl.load(at + 1, columns < n - 1, 0.0)
    tl.store(y + rows * n + columns, vertical + horizontal - 4.0 * tl.load(at))


def laplacian(m: int = 8192, n: int = 4096) -> Problem:
    x, y = (normal(m, n, dtype=torch.float32) for _ in range(2))

    def expected() -> list[torch.Tensor]:
        it = functional.pad(x, (1, 1, 1, 1))
        return [it[:-2, 1:-1] + it[2:, 1:-1] + it[1:-1, :-2] + it[1:-1, 2:] - 4 * x]

    return Problem(
        [y], expected, lambda bm, bn, **it: stencil[n // bn, m // bm](y, x, m, n, bm, bn, **it)
    )


@triton.jit
def convolution(
    y: tensor,
    x: tensor,
    weights: tensor,
    side: constexpr,
    channels: constexpr,
    bm: constexpr,
    bn: constexpr,
    bk: constexpr,
) -> None:
    pixels = tl.program_id(1) * bm + tl.arange(0, bm)[:, None]
    filters = tl.program_id(0) * bn + tl.arange(0, bn)[None, :]
    row, column = pixels // side % side, pixels % side
    acc = tl.zeros((bm, bn), tl.float32)
    for step in range(9 * channels // bk):
        tap, along = step % 9, step // 9 * bk + tl.arange(0, bk)
        down, across = tap // 3 - 1, tap % 3 - 1
        i, j = row + down, column + across
        is_inside = (i >= 0) & (i < side) & (j >= 0) & (j < side)
        sources = (pixels + down * side + across) * channels + along[None, :]
        taps = tl.load(weights + (tap * channels + along[:, None]) * channels + filters)
        acc = tl.dot(tl.load(x + sources, is_inside, 0.0), taps, acc)
    tl.store(y + pixels * channels + filters, acc)


def filtering(images: int = 32, side: int = 56, channels: int = 256) -> Problem:
    x, y = (normal(images, side, side, channels) for _ in range(2))
    weights = normal(3, 3, channels, channels)

    def expected() -> list[torch.Tensor]:
        padded = functional.pad(x.float(), (0, 0, 1, 1, 1, 1))
        taps = [(i, j) for i in range(3) for j in range(3)]
        return [sum(padded[:, i:, j:][:, :side, :side] @ weights[i, j].float() for i, j in taps)]

    def run(bm: int, bn: int, bk: int, **options: int) -> None:
        launch = convolution[channels // bn, images * side * side // bm]
        launch(y, x, weights, side, channels, bm, bn, bk, **options)

    return Problem([y], expected, run)


@triton.jit
def transpose(y: tensor, x: tensor, side: constexpr, bm: constexpr, bn: constexpr) -> None:
    rows = tl.program_id(1) * bm + tl.arange(0, bm)[:, None]
    columns = tl.program_id(0) * bn + tl.arange(0, bn)[None, :]
    tl.store(y + rows * side + columns, tl.load(x + columns * side + rows))


def transposing(side: int = 8192) -> Problem:
    x, y = normal(side, side), normal(side, side)
    return Problem(
        [y],
        lambda: [x.t().float()],
        lambda bm, bn, **it: transpose[side // bn, side // bm](y, x, side, bm, bn, **it),
    )


KERNELS = {
    "stencil": Kernel(laplacian, [(8, 128), (4, 256), (32, 64)]),
    "convolution": Kernel(filtering, [(128, 128, 64), (256, 128, 64)], stages=(3, 4)),
    "transpose": Kernel(transposing, [(64, 64), (128, 128), (32, 128)]),
}

"""Kernels that work along rows."""

import math

import torch
import triton
import triton.language as tl
from plain import Kernel, Problem, integers, normal
from torch.nn import functional
from triton.language import constexpr, tensor

EPSILON = constexpr(1e-5)


@triton.jit
def block_of_rows(rows: constexpr, width: constexpr) -> tensor:
    first = tl.program_id(0) * rows
    return (first + tl.arange(0, rows)[:, None]) * width + tl.arange(0, width)[None, :]


@triton.jit
def cross_entropy(
    loss: tensor, logits: tensor, labels: tensor, classes: constexpr, width: constexpr
) -> None:
    row = tl.program_id(0)
    top, total = -math.inf, 0.0
    for start in range(0, classes, width):
        along = start + tl.arange(0, width)
        x = tl.load(logits + row * classes + along, along < classes, -math.inf).to(tl.float32)
        greatest = tl.maximum(top, tl.max(x))
        total = total * tl.exp(top - greatest) + tl.sum(tl.exp(x - greatest))
        top = greatest
    chosen = tl.load(logits + row * classes + tl.load(labels + row))
    tl.store(loss + row, top + tl.log(total) - chosen)


def losses(rows: int = 1024, classes: int = 128_256) -> Problem:
    logits, labels = normal(rows, classes), integers(0, classes, rows)
    loss = normal(rows, dtype=torch.float32)
    return Problem(
        [loss],
        lambda: [functional.cross_entropy(logits.float(), labels.long(), reduction="none")],
        lambda width, **it: cross_entropy[(rows,)](loss, logits, labels, classes, width, **it),
    )


@triton.jit
def mean(x: tensor) -> tensor:
    return tl.sum(x, 1, keep_dims=True) / x.shape[1]


@triton.jit
def layer_norm(
    y: tensor, x: tensor, gamma: tensor, beta: tensor, width: constexpr, rows: constexpr
) -> None:
    places, along = block_of_rows(rows, width), tl.arange(0, width)[None, :]
    centred = tl.load(x + places).to(tl.float32)
    centred -= mean(centred)
    normal = centred * tl.rsqrt(mean(centred * centred) + EPSILON)
    tl.store(y + places, normal * tl.load(gamma + along) + tl.load(beta + along))


def norms(rows: int = 16_384, width: int = 4096) -> Problem:
    x, y, gamma, beta = normal(rows, width), normal(rows, width), normal(width), normal(width)
    return Problem(
        [y],
        lambda: [functional.layer_norm(x.float(), [width], gamma.float(), beta.float())],
        lambda bm, **it: layer_norm[(rows // bm,)](y, x, gamma, beta, width, bm, **it),
    )


@triton.jit
def layer_norm_backward(
    dx: tensor,
    dgamma: tensor,
    dbeta: tensor,
    dy: tensor,
    x: tensor,
    gamma: tensor,
    width: constexpr,
    rows: constexpr,
) -> None:
    places, along = block_of_rows(rows, width), tl.arange(0, width)
    slopes, centred = tl.load(dy + places).to(tl.float32), tl.load(x + places).to(tl.float32)
    centred -= mean(centred)
    scale = tl.rsqrt(mean(centred * centred) + EPSILON)
    normal, weighted = centred * scale, slopes * tl.load(gamma + along)[None, :]
    tl.store(dx + places, (weighted - mean(weighted) - normal * mean(normal * weighted)) * scale)
    tl.atomic_add(dgamma + along, tl.sum(slopes * normal, 0), sem="relaxed")
    tl.atomic_add(dbeta + along, tl.sum(slopes, 0), sem="relaxed")


def norm_gradients(rows: int = 32_768, width: int = 1024) -> Problem:
    (x, dy, dx), gamma = (normal(rows, width) for _ in range(3)), normal(width)
    sums = [normal(width, dtype=torch.float32) for _ in range(2)]

    def expected() -> list[torch.Tensor]:
        inputs = [it.float().requires_grad_() for it in (x, gamma, gamma)]
        y = functional.layer_norm(inputs[0], [width], *inputs[1:])
        return list(torch.autograd.grad(y, inputs, dy.float()))

    def run(bm: int, **options: int) -> None:
        layer_norm_backward[(rows // bm,)](dx, *sums, dy, x, gamma, width, bm, **options)

    return Problem([dx, *sums], expected, run, sums)


@triton.jit
def dropout(y: tensor, x: tensor, p: tensor, seed: tensor, width: constexpr) -> None:
    places = tl.program_id(0) * width + tl.arange(0, width)
    is_kept = (tl.randint(seed, places).to(tl.uint32) >> 8).to(tl.float32) >= p * 16777216.0
    tl.store(y + places, tl.where(is_kept, tl.load(x + places).to(tl.float32) * (1 / (1 - p)), 0.0))


def philox(counter: torch.Tensor, seed: int) -> torch.Tensor:
    a, b, c, d = counter, 0, 0, 0
    for number in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        keys = (seed + number * 0x9E3779B9, number * 0xBB67AE85)
        words = (second >> 32 ^ b ^ keys[0], second, first >> 32 ^ d ^ keys[1], first)
        a, b, c, d = (word & 0xFFFFFFFF for word in words)
    return a


def dropouts(length: int = 1 << 26) -> Problem:
    x, y, p, seed = normal(length), normal(length), 0.25, 1234
    counter = torch.arange(length, device=x.device)
    return Problem(
        [y],
        lambda: [x.float() * (philox(counter, seed) >= p * 2**32) / (1 - p)],
        lambda width, **it: dropout[(length // width,)](y, x, p, seed, width, **it),
    )


@triton.jit
def sort(y: tensor, x: tensor, width: constexpr) -> None:
    places = tl.program_id(0) * width + tl.arange(0, width)
    tl.store(y + places, tl.sort(tl.load(x + places)))


def sorts(rows: int = 2048, width: int = 4096) -> Problem:
    x, y = (normal(rows, width, dtype=torch.float32) for _ in range(2))
    return Problem([y], lambda: [x.sort().values], lambda _, **it: sort[(rows,)](y, x, width, **it))


@triton.jit
def cumsum(y: tensor, x: tensor, width: constexpr, rows: constexpr) -> None:
    places = block_of_rows(rows, width)
    tl.store(y + places, tl.cumsum(tl.load(x + places), 1))


def cumsums(rows: int = 8192, width: int = 4096) -> Problem:
    x, y = (normal(rows, width, dtype=torch.float32) for _ in range(2))
    return Problem(
        [y], lambda: [x.cumsum(1)], lambda bm, **it: cumsum[(rows // bm,)](y, x, width, bm, **it)
    )


KERNELS = {
    "cross-entropy": Kernel(losses, [(2048,), (4096,), (8192,)], (4, 8, 16)),
    "layer-norm": Kernel(norms, [(1,), (2,)], (4, 8, 16)),
    "layer-norm-backward": Kernel(norm_gradients, [(4,), (8,), (16,)]),
    "dropout": Kernel(dropouts, [(1024,), (2048,), (4096,)]),
    "sort": Kernel(sorts, [(1,)], (4, 8, 16)),
    "cumsum": Kernel(cumsums, [(1,), (2,)], (4, 8, 16)),
}

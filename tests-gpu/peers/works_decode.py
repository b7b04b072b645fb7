"""One token's step through a layer shaped as in Llama-3-8B, on the weights that ours has."""

import math
from collections.abc import Callable
from functools import partial

import torch
from contest import Contender, Work
from torch.nn import functional
from works_small import replay

HEADS, SHARED, SIZE, INNER, CONTEXT = 32, 8, 128, 14_336, 4096
WIDTH, NARROW = HEADS * SIZE, SHARED * SIZE


def noise(seed: int, scale: float, *shape: int) -> torch.Tensor:
    bits = torch.arange(math.prod(shape), device="cuda") + (seed << 28)
    for shift in (15, 13):
        bits = (bits ^ bits >> shift) * 0x2C1B3C6D & 0xFFFFFFFF
    return (((bits >> 24) / 128 - 1) * scale).reshape(shape)


def projection(seed: int, rows: int, columns: int) -> torch.Tensor:
    return noise(seed, 2 / (1 << (columns.bit_length() - 1) // 2), rows, columns)


def step(cos_sin: torch.Tensor, x: torch.Tensor, *state: torch.Tensor) -> torch.Tensor:
    first_norm, second_norm, inward, out, up, down, keys, values = state
    normed = functional.rms_norm(x, [WIDTH], first_norm, 1e-5)
    heads = functional.linear(normed, inward).reshape(-1, SIZE)
    (low, high), (cos, sin) = heads[:-SHARED].chunk(2, 1), cos_sin
    rotated = torch.cat([low * cos - high * sin, high * cos + low * sin], 1).to(x.dtype)
    keys[-1], values[-1] = rotated[HEADS:], heads[-SHARED:]
    cache = (part.transpose(0, 1)[None] for part in (keys, values))
    queries = rotated[None, :HEADS, None]
    attended = functional.scaled_dot_product_attention(queries, *cache, enable_gqa=True)
    x = x + functional.linear(attended.reshape(1, WIDTH), out)
    raised = functional.linear(functional.rms_norm(x, [WIDTH], second_norm, 1e-5), up)
    return x + functional.linear(functional.silu(raised[:, :INNER]) * raised[:, INNER:], down)


def layer() -> Work:
    pairs = torch.arange(0, SIZE, 2, device="cuda", dtype=torch.float64)
    angles = (CONTEXT - 1) * 500_000.0 ** (-pairs / SIZE)
    cos_sin = torch.stack([angles.cos(), angles.sin()]).float()
    exact = [
        noise(0, 1, 1, WIDTH),
        noise(1, 2, WIDTH),
        noise(2, 2, WIDTH),
        projection(3, WIDTH + 2 * NARROW, WIDTH),
        projection(5, WIDTH, WIDTH),
        projection(6, 2 * INNER, WIDTH),
        projection(7, WIDTH, INNER),
        noise(8, 4, CONTEXT, SHARED, SIZE),
        noise(9, 4, CONTEXT, SHARED, SIZE),
    ]
    state = [tensor.bfloat16() for tensor in exact]
    compiled, graph = torch.compile(step), torch.cuda.CUDAGraph()
    compiled(cos_sin, *state)
    with torch.cuda.graph(graph):
        output = compiled(cos_sin, *state)
    contender: Contender = ("torch", "compiled, as a graph", partial(replay, graph, cos_sin, state))
    return output, step(cos_sin, *exact), [contender]


WORKS: dict[str, Callable[[], Work]] = {"decode-layer": layer}

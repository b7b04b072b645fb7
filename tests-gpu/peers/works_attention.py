"""Forward attention."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import cuda.tile as ct
import torch
from contest import Contender, Work
from torch.nn.attention import SDPBackend, sdpa_kernel

HEADS, LENGTH, SIZE = 64, 4096, 128
SCALE = math.log2(math.e) / math.sqrt(SIZE)

# Queries, keys, occupancy and worker warps.
SETTINGS = [(128, 64, 2, 4), (128, 128, 1, 8), (256, 64, 1, 8)]


def tile_attention(
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    rows: ct.Constant[int],
    keys: ct.Constant[int],
    causal: ct.Constant[bool],
) -> None:
    block, head = ct.bid(0), ct.bid(1)
    queries = ct.load(q, (head, block, 0), (1, rows, SIZE)).reshape((rows, SIZE))
    top = ct.full((rows, 1), -math.inf, dtype=ct.float32)
    total = ct.full((rows, 1), 0.0, dtype=ct.float32)
    sums = ct.full((rows, SIZE), 0.0, dtype=ct.float32)
    for j in range(ct.cdiv((block + 1) * rows if causal else k.shape[1], keys)):
        across = ct.load(k, (head, 0, j), (1, SIZE, keys), order=(0, 2, 1)).reshape((SIZE, keys))
        scores = ct.mma(queries, across, ct.full((rows, keys), 0.0, dtype=ct.float32))
        if causal and (j + 1) * keys > block * rows:
            own = ct.arange(rows, dtype=ct.int32).reshape((rows, 1)) + block * rows
            seen = ct.arange(keys, dtype=ct.int32).reshape((1, keys)) + j * keys <= own
            scores = ct.where(seen, scores, -math.inf)
        new_top = max(top, ct.max(scores, axis=1, keepdims=True) * SCALE)
        weights = ct.exp2(scores * SCALE - new_top, flush_to_zero=True)
        decay = ct.exp2(top - new_top, flush_to_zero=True)
        total = total * decay + ct.sum(weights, axis=1, keepdims=True)
        values = ct.load(v, (head, j, 0), (1, keys, SIZE)).reshape((keys, SIZE))
        sums = ct.mma(weights.astype(q.dtype), values, sums * decay)
        top = new_top
    ct.store(out, (head, block, 0), (sums / total).astype(out.dtype).reshape((1, rows, SIZE)))


def attention(causal: bool) -> Work:
    shape = (HEADS, LENGTH, SIZE)
    q, k, v, out = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for _ in range(4))

    def library(backend: Any, *inputs: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(backend):
            batch = (tensor[None] for tensor in inputs)
            return torch.nn.functional.scaled_dot_product_attention(*batch, is_causal=causal)[0]

    contenders: list[Contender] = [
        ("cudnn", "", partial(library, SDPBackend.CUDNN_ATTENTION, q, k, v))
    ]
    for rows, keys, occupancy, warps in SETTINGS:
        kernel = ct.kernel(occupancy=occupancy, num_worker_warps=warps)(tile_attention)
        grid, args = (LENGTH // rows, HEADS), (q, k, v, out, rows, keys, causal)
        run = partial(ct.launch, torch.cuda.current_stream(), grid, kernel, args)
        setting = f"{rows}x{keys}, occupancy {occupancy}, {warps} warps"
        contenders.append(("cutile-python", setting, run))
    return out, library(SDPBackend.EFFICIENT_ATTENTION, q.float(), k.float(), v.float()), contenders


WORKS: dict[str, Callable[[], Work]] = {
    "attention-bf16-4096": partial(attention, False),
    "attention-bf16-4096-causal": partial(attention, True),
}

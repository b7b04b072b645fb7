"""PyTorch on the library's sweeps. A work's name is its family and then its shape."""

from collections.abc import Callable
from functools import partial

import torch
from contest import Contender, Work
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

BACKENDS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def gemm(who: str, m: int, n: int, k: int) -> Work:
    x, weights, y = normal(m, k), normal(n, k), normal(m, n)
    return y, x.float() @ weights.float().t(), [(who, "", partial(torch.mm, x, weights.t(), out=y))]


def attend(backend: SDPBackend, causal: int, *inputs: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(
            *inputs, is_causal=bool(causal), enable_gqa=True
        )


def exactly(causal: int, q: torch.Tensor, *cache: torch.Tensor) -> torch.Tensor:
    if q.shape[2] == 1:
        # The heads that share keys can stand for a sequence, which spares a copy of the cache.
        grouped = q.reshape(*cache[0].shape[:2], -1, q.shape[3])
        return attend(SDPBackend.MATH, 0, *(it.float() for it in (grouped, *cache))).reshape(
            q.shape
        )
    spread = (it.float().repeat_interleave(q.shape[1] // it.shape[1], 1) for it in cache)
    return attend(SDPBackend.EFFICIENT_ATTENTION, causal, q.float(), *spread)


def attention(
    batch: int, heads: int, shared: int, keys: int, size: int, causal: int = 0, queries: int = 0
) -> Work:
    q = normal(batch, heads, queries or keys, size)
    inputs = q, normal(batch, shared, keys, size), normal(batch, shared, keys, size)
    contenders: list[Contender] = []
    for name, backend in BACKENDS.items():
        try:
            attend(backend, causal, *inputs)
        except RuntimeError:
            continue  # It does not take this shape.
        contenders.append(("torch", name, partial(attend, backend, causal, *inputs)))
    return torch.empty_like(q), exactly(causal, *inputs), contenders


def backward(batch: int, heads: int, shared: int, length: int, size: int, causal: int) -> Work:
    inputs = [normal(batch, it, length, size).requires_grad_() for it in (heads, shared, shared)]
    d_out, out = normal(batch, heads, length, size), attend(BACKENDS["cudnn"], causal, *inputs)

    def run() -> torch.Tensor:
        return torch.autograd.grad(out, inputs, d_out, retain_graph=True)[0]

    (expected,) = torch.autograd.grad(exactly(causal, *inputs), inputs[0], d_out.float())
    return torch.empty_like(d_out), expected.float(), [("cudnn", "", run)]


def rows(count: int, columns: int, is_norm: int) -> Work:
    def run(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, [columns], weights, 1e-5) if is_norm else x.softmax(1)

    x, weights = normal(count, columns), normal(columns)
    return normal(1), run(x.float(), weights.float()), [("torch", "", partial(run, x, weights))]


FAMILIES: dict[str, Callable[..., Work]] = {
    "sweep-gemm": partial(gemm, "torch"),
    "sweep-attention": attention,
    "sweep-decode": partial(attention, queries=1),
    "sweep-rows": rows,
    "gemm-int4": partial(gemm, "cublas"),
    "attention-backward": backward,
}


def find(work: str) -> Callable[[], Work] | None:
    family, _, shape = work.rpartition("-")
    return partial(FAMILIES[family], *map(int, shape.split("x"))) if family in FAMILIES else None

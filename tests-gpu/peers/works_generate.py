"""One step of transformers' Llama, shaped as Llama-3-8B, on the weights that ours has."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from contest import Work
from works_small import replay

CONTEXT = 512
SHAPE = {
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128_256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500_000.0,
}


def noise(name: str, shape: torch.Size) -> torch.Tensor:
    bits = torch.arange(math.prod(shape)) + (sum(name.encode()) << 24) & 0xFFFFFFFF
    for shift in (15, 13):
        bits = (bits ^ bits >> shift) * 0x2C1B3C6D & 0xFFFFFFFF
    return (((bits >> 24) / 128 - 1) / (64 if "_proj" in name else 1)).reshape(shape)


def step(model: Any, cache: Any, tokens: torch.Tensor) -> torch.Tensor:
    """The logits, with zeros in the cache for the earlier ones."""
    for layer in cache.layers:
        layer.cumulative_length.fill_(CONTEXT - 1)
    positions = torch.full_like(tokens, CONTEXT - 1)
    return model(tokens, position_ids=positions, past_key_values=cache).logits[:, -1]


def prepared(batch: int, dtype: torch.dtype) -> tuple[Any, Any, torch.Tensor]:
    from transformers import AutoModelForCausalLM, LlamaConfig, StaticCache  # It is slow to import.

    config = LlamaConfig(**SHAPE)
    model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for name, weights in model.named_parameters():
        weights.copy_(noise(name, weights.shape))
    cache = StaticCache(config, CONTEXT)
    heads, size = config.num_key_value_heads, config.head_dim
    cache.early_initialization(batch, heads, size, dtype, model.device)
    return model, cache, torch.arange(batch)[:, None]


@torch.no_grad()
def generate(batch: int) -> Work:
    with torch.device("cuda"):
        expected = step(*prepared(batch, torch.float32))
        state = prepared(batch, torch.bfloat16)
    compiled, graph = torch.compile(step, fullgraph=True, dynamic=False), torch.cuda.CUDAGraph()
    compiled(*state)
    with torch.cuda.graph(graph):
        logits = compiled(*state)
    return (
        logits,
        expected,
        [("transformers", "compiled, as a graph", partial(replay, graph, state))],
    )


WORKS: dict[str, Callable[[], Work]] = {
    f"generate-8b-{batch}": partial(generate, batch) for batch in (1, 32)
}

"""The kernels as PyTorch custom ops, which autograd, `torch.compile` and CUDA graphs understand."""

from typing import Any

import torch
from torch import Tensor

from . import _native


@torch.library.custom_op("fused_ops::swiglu", mutates_args=())
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """`silu(gate) * up`, for two tensors of one shape."""
    y = gate.new_empty(gate.shape)
    _native.swiglu(y, gate, up)
    return y


@torch.library.custom_op("fused_ops::swiglu_backward", mutates_args=())
def swiglu_backward(d_y: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    d_gate, d_up = gate.new_empty(gate.shape), up.new_empty(up.shape)
    _native.swiglu_backward(d_gate, d_up, d_y, gate, up)
    return d_gate, d_up


# `torch.compile` learns the results' shapes from these, with no data.
swiglu.register_fake(lambda gate, up: gate.new_empty(gate.shape))
swiglu_backward.register_fake(
    lambda d_y, gate, up: (gate.new_empty(gate.shape), up.new_empty(up.shape))
)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


swiglu.register_autograd(
    lambda ctx, d_y: swiglu_backward(d_y, *ctx.saved_tensors), setup_context=_save_inputs
)

"""Kernels that take any library's arrays. `fused_ops.torch` makes PyTorch ops of them."""

from ._native import swiglu, swiglu_backward

__all__ = ["swiglu", "swiglu_backward"]

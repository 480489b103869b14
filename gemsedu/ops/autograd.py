"""Joins an op to autograd, in reverse and in forward mode."""

from typing import Any

import torch


class Differentiable(torch.autograd.Function):
    """`apply(op, plan, *inputs)` is `op` with its `gradients` and `tangent` attached."""

    @staticmethod
    def forward(op: Any, plan: Any, *inputs: torch.Tensor) -> torch.Tensor:
        return op.compute(plan, inputs)

    @staticmethod
    def setup_context(ctx: Any, args: tuple, output: torch.Tensor) -> None:
        ctx.op, plan, *inputs = args
        ctx.params, ctx.dtype, ctx.device = plan.params, output.dtype, output.device
        ctx.shapes = [tensor.shape for tensor in inputs]
        ctx.complex = [tensor.is_complex() for tensor in inputs]
        ctx.save_for_backward(*inputs[ctx.op.saved])
        ctx.save_for_forward(*inputs[ctx.op.saved])

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:  # type: ignore[override]
        # Autograd itself sums each gradient over broadcast dims and casts it to its input's dtype.
        grads = ctx.op.gradients(grad, ctx.saved_tensors, ctx.shapes, ctx.params)
        real = (
            g if g is None or is_complex else g.real for g, is_complex in zip(grads, ctx.complex, strict=True)
        )
        return None, None, *real

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor | None) -> torch.Tensor:
        zero = torch.zeros((), dtype=ctx.dtype, device=ctx.device)  # for integer inputs, which have none
        filled = [zero.expand(s) if t is None else t for t, s in zip(tangents[2:], ctx.shapes, strict=True)]
        return ctx.op.tangent(filled, ctx.saved_tensors, ctx.params)

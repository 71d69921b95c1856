"""Training a GRU on thousands of steps, of which only the last state is read.

The gradient fades on its way back through time, and soon lies far below float32's precision. So the forward pass keeps
only the state between stretches, and the backward pass runs the stretches again, from the last, until it has faded.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

STRETCH = 100  # steps; the gradient of a fresh GRU fades within one or two such stretches
FADED = 1e-12  # of the gradient's first size, which is five orders under what float32 can add to it


def last_state(gru: nn.GRU, steps: Tensor) -> Tensor:
    """Give `gru(steps)[1][0]` for `steps[batch, step, input]`, with the same gradients for the GRU's weights."""
    if gru.training and torch.is_grad_enabled() and steps.is_cpu and not steps.requires_grad:
        return _LastState.apply(gru, steps, *gru.parameters())
    return gru(steps)[1][0]


class _LastState(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gru: nn.GRU, steps: Tensor, *weights: Tensor) -> Tensor:
        ctx.gru = gru
        ctx.stretches = []
        state = steps.new_zeros(1, len(steps), gru.hidden_size)
        for stretch in steps.split(STRETCH, dim=1):
            ctx.stretches.append((stretch, state))
            state = gru(stretch, state)[1]
        return state[0]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        weights = list(ctx.gru.parameters())
        totals = [torch.zeros_like(weight) for weight in weights]
        gradient = gradients[0][None]
        faded = FADED * gradient.abs().max()
        for stretch, state in reversed(ctx.stretches):
            before = state.detach().requires_grad_()
            with torch.enable_grad():
                after = ctx.gru(stretch, before)[1]
            gradient, *parts = torch.autograd.grad(after, [before, *weights], gradient)
            for total, part in zip(totals, parts, strict=True):
                total.add_(part)
            if gradient.abs().max() <= faded:
                break
        return None, None, *totals

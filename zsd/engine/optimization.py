"""The training loop that the proposal network and the cached methods share."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ChainedScheduler, CosineAnnealingLR, LinearLR

from zsd.utils.errors import InputError

_WARMUP_FRACTION = 0.05


def minimize_losses(
    module: nn.Module,
    losses: Iterable[Tensor],
    step_count: int,
    lr: float,
    weight_decay: float,
    name: str,
    betas: tuple[float, float] = (0.9, 0.999),
    max_gradient_norm: float | None = None,
    scaler: torch.amp.GradScaler | None = None,
) -> None:
    """Take an AdamW step for each of `losses`, with a linear warmup and a cosine decay.

    `losses` must be lazy, so that each is computed after the previous step. `name` is for errors.
    """
    scaler = scaler or torch.amp.GradScaler(enabled=False)
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr, betas, weight_decay=weight_decay, fused=True)
    warmup_steps = max(1, round(_WARMUP_FRACTION * step_count))
    warmup = LinearLR(optimizer, 1 / warmup_steps, total_iters=warmup_steps - 1)
    scheduler = ChainedScheduler([warmup, CosineAnnealingLR(optimizer, step_count)])
    for step, loss in enumerate(losses, start=1):
        if not loss.isfinite():
            raise InputError(
                f"training {name}: the loss is {loss.item()} at step {step}; "
                f"try a lower lr than {lr}"
            )
        scaler.scale(loss).backward(inputs=parameters)
        if max_gradient_norm is not None:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(parameters, max_gradient_norm, foreach=True)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        scheduler.step()

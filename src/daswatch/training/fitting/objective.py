"""The SSLAE's joint loss: alpha of cross-entropy where there are labels, and the rest of squared error."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from daswatch.models.model import Model

HARMLESS_WEIGHT = 0.4  # there is far more traffic than threat, and placing it exactly matters less
ANY_THREAT_WEIGHT = 2.0
STRIKE_WEIGHT = 1.5  # strikes are brief, and would otherwise count for little
FALSE_ALARM_WEIGHT = 2.5  # threats are much rarer in the field than in any training set


def with_any_threat(targets: Tensor, model: Model) -> Tensor:
    """Targets for every output, [batch, output, ...], from those for what the model is taught."""
    if len(model.threats) < 2:
        return targets
    of_classes, of_strikes = targets.tensor_split([len(model.classes)], dim=1)
    threats = of_classes[:, [kind.threat for kind in model.classes]]
    any_threat = threats.nan_to_num(-1).amax(dim=1, keepdim=True)
    return torch.cat([of_classes, any_threat.where(any_threat >= 0, torch.nan), of_strikes], dim=1)


def cross_entropy(logits: Tensor, targets: Tensor, model: Model) -> Tensor:
    """Over the known targets alone, so that unlabelled data does not dilute it. NaN is unknown."""
    known = ~targets.isnan()
    wanted = targets.nan_to_num()
    losses = functional.binary_cross_entropy_with_logits(logits.float(), wanted, reduction="none") * known
    weights = [1.0 if kind.threat else HARMLESS_WEIGHT for kind in model.classes]
    if len(model.threats) > 1:
        weights.append(ANY_THREAT_WEIGHT)
        losses[:, model.gate] *= torch.where(wanted[:, model.gate] == 0, FALSE_ALARM_WEIGHT, 1)
    if model.strikes:
        weights.append(STRIKE_WEIGHT)
    by_output = losses.sum(dim=(0, 2, 3)) / known.sum(dim=(0, 2, 3)).clamp(min=1)
    return (by_output * losses.new_tensor(weights)).mean()


def plain_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The first paper's: it has no weights, and an unlabelled window counts as 0 in the mean."""
    losses = functional.binary_cross_entropy_with_logits(logits.float(), targets.nan_to_num(), reduction="none")
    return (losses * ~targets.isnan()).mean()


def psnr_db_of(drawn: Tensor, wanted: Tensor) -> np.ndarray:
    """The PSNR of each reconstruction in a batch. It is at most 80 dB, so that a blank picture has one too."""
    errors = ((drawn.clamp(0, 1) - wanted.clamp(0, 1)) ** 2).mean(dim=(1, 2, 3))
    return (-10 * (errors + 1e-8).log10()).numpy()


def joint_loss(model: Model, levels: Tensor, targets: Tensor, alpha: float, plain: bool = False) -> Tensor:
    """`levels` is [batch, plane, row, cell] and `targets` [batch, output, step, cell]. `plain` is the paper's loss."""
    network = model.network
    latent = network.encode(levels)
    loss = levels.new_zeros(())
    if alpha > 0:
        logits = network.classify(latent)
        loss = alpha * (plain_cross_entropy(logits, targets) if plain else cross_entropy(logits, targets, model))
    if alpha < 1:
        loss = loss + (1 - alpha) * functional.mse_loss(*network.reconstruct(latent, levels))
    return loss

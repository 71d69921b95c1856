"""Fitting a first-stage network by one of the paper's three methods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from daswatch.models.model import Model
from daswatch.training.loop import History, Loop
from daswatch.training.mixer import Mixer, TrainingData
from daswatch.training.objective import cross_entropy, joint_loss, with_any_threat
from daswatch.training.recipe import Recipe

VALIDATION_BATCHES = 8
GUESS_AFTER = 0.3  # of the steps; a network's first answers are not worth learning from


class Validation:
    """A fixed draw of held-out crops."""

    def __init__(self, model: Model, data: TrainingData, recipe: Recipe, device: torch.device) -> None:
        plain = replace(recipe, method="supervised", augment=False, batch=4 if recipe.batch <= 8 else 32)
        mixer, rng = Mixer(model, TrainingData(data.validation, ()), plain), np.random.default_rng(0)
        self.model = model
        self.batches = [
            tuple(part.to(device) for part in mixer.batch(rng)) for _ in range(VALIDATION_BATCHES if mixer.kinds else 0)
        ]

    @torch.no_grad()
    def error(self) -> float:
        """The share of labelled windows that are judged wrongly. A little cross-entropy breaks ties."""
        logits = torch.cat([self.model.network(levels) for levels, _ in self.batches])
        targets = with_any_threat(torch.cat([targets for _, targets in self.batches]), self.model)
        clear = (targets == 0) | (targets == 1)
        wrong = ((logits > 0) != (targets == 1))[clear].sum() / clear.sum().clamp(min=1)
        return float(wrong + 0.1 * cross_entropy(logits, targets, self.model))

    @torch.no_grad()
    def picture_error(self) -> float:
        return float(np.mean([joint_loss(self.model, levels, targets, 0).item() for levels, targets in self.batches]))


def fit(
    model: Model,
    data: TrainingData,
    recipe: Recipe,
    seed: int = 0,
    device: torch.device | None = None,
    checkpoints: Path | None = None,
    progress: Callable[[float], None] = lambda share: None,
    on_check: Callable[[float], None] = lambda error: None,
) -> History:
    """Train `model.network` in place. With a folder for `checkpoints`, a run that was stopped goes on."""
    device = device or torch.device("cpu")
    network = model.network.to(device)
    mixer, validation = (Mixer(model, data, recipe), Validation(model, data, recipe, device))
    alphas = {"sslae": [recipe.alpha], "supervised": [1.0], "frozen": [0.0, 1.0]}[recipe.method]
    schedule = replace(recipe.schedule, steps=recipe.schedule.steps // len(alphas))

    def run(phase: int, alpha: float) -> History:
        frozen = recipe.method == "frozen" and alpha == 1
        network.encoder.requires_grad_(not frozen)
        network.classifier.requires_grad_(alpha > 0)
        network.decoder.requires_grad_(alpha < 1)
        if frozen:
            mixer.kinds.remove("unlabelled")

        def loss_of(rng: Generator, step: int) -> Tensor:
            guess = recipe.pseudo_labels and recipe.method == "sslae" and step >= GUESS_AFTER * schedule.steps
            levels, targets = (part.to(device) for part in mixer.batch(rng, guess))
            network.encoder.train(not frozen)  # batch norm would otherwise go on changing it
            return joint_loss(model, levels, with_any_threat(targets, model), alpha)

        def error_of() -> float:
            if alpha == 0:
                return validation.picture_error()
            on_check(error := validation.error())
            return error

        loop = Loop(network, schedule, seed + phase, checkpoints and checkpoints / f"phase-{phase}.safetensors")
        return loop.run(
            loss_of, error_of if validation.batches else None, lambda share: progress((phase + share) / len(alphas))
        )

    try:
        return [run(phase, alpha) for phase, alpha in enumerate(alphas)][-1]
    finally:
        network.requires_grad_(True).cpu().eval()

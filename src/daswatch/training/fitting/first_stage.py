"""Fitting a first-stage network by one of the paper's three methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from daswatch.errors import InputError
from daswatch.models.dense import DenseSSLAE
from daswatch.models.model import Model
from daswatch.training.data.mixer import Mixer, TrainingData
from daswatch.training.data.windows import Windows
from daswatch.training.fitting.loop import History, Loop
from daswatch.training.fitting.objective import cross_entropy, joint_loss, with_any_threat
from daswatch.training.fitting.recipe import Recipe

VALIDATION_BATCHES = 8
WINDOWS_AT_ONCE = 32
MAX_VALIDATION_WINDOWS = 1000  # they are held in memory, and scored at every check
LOSS_WEIGHT = 0.1  # of the cross-entropy in the validation error, which it steadies
TIE_BREAK_WEIGHT = 1e-4  # the first paper chooses by accuracy, so there the cross-entropy only breaks ties
GUESS_AFTER = 0.3  # of the steps; a network's first answers are not worth learning from

Batch = tuple[Tensor, Tensor]  # levels and targets


class Validation:
    """A fixed draw of held-out crops, or the labelled ones of the held-out windows."""

    def __init__(self, model: Model, data: TrainingData, recipe: Recipe, device: torch.device) -> None:
        self.model = model
        self.loss_weight = TIE_BREAK_WEIGHT if recipe.fixed_windows else LOSS_WEIGHT
        batches = self._windows(data) if recipe.fixed_windows else self._crops(data, recipe)
        self.batches = [(levels.to(device), targets.to(device)) for levels, targets in batches]

    def _windows(self, data: TrainingData) -> Iterator[Batch]:
        windows = (data.validation_windows or Windows.choose(self.model, data.validation)).labelled()
        indexes = np.random.default_rng(0).permutation(len(windows))[:MAX_VALIDATION_WINDOWS]
        for part in batched(indexes, WINDOWS_AT_ONCE, strict=False):
            yield windows.batch(np.array(part))

    def _crops(self, data: TrainingData, recipe: Recipe) -> Iterator[Batch]:
        batch = 4 if isinstance(self.model.network, DenseSSLAE) else WINDOWS_AT_ONCE
        plain = replace(recipe, method="supervised", augment=False, batch=batch)
        mixer = Mixer(self.model, TrainingData(data.validation, ()), plain)
        rng = np.random.default_rng(0)
        for _ in range(VALIDATION_BATCHES if mixer.kinds else 0):
            yield mixer.batch(rng)

    @torch.no_grad()
    def error(self) -> float:
        """The share of labelled outputs that are on the wrong side of 0.5, plus a little cross-entropy.

        A window has an output for each class, so that share is 1 - accuracy only if there is one output.
        """
        logits = torch.cat([self.model.network(levels) for levels, _ in self.batches])
        targets = with_any_threat(torch.cat([targets for _, targets in self.batches]), self.model)
        clear = (targets == 0) | (targets == 1)
        wrong = ((logits > 0) != (targets == 1))[clear].sum() / clear.sum().clamp(min=1)
        return float(wrong + self.loss_weight * cross_entropy(logits, targets, self.model))

    @torch.no_grad()
    def picture_error(self) -> float:
        return float(np.mean([joint_loss(self.model, levels, targets, 0).item() for levels, targets in self.batches]))


def _batches(model: Model, data: TrainingData, recipe: Recipe) -> Callable[[Generator, bool], Batch]:
    """A function that draws a batch. It is told whether the network's guesses may yet be learnt from."""
    if not recipe.fixed_windows:
        return Mixer(model, data, recipe).batch
    windows = data.site_windows or Windows.choose(model, [*data.site, *data.simulated])
    if not windows.is_labelled.any():
        raise InputError("no labelled window has usable samples")
    if recipe.method == "supervised":
        windows = windows.labelled()
    return lambda rng, guess: windows.draw(rng, recipe.batch)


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
    validation = Validation(model, data, recipe, device)
    alphas = {"sslae": [recipe.alpha], "supervised": [1.0], "frozen": [0.0, 1.0]}[recipe.method]
    schedule = replace(recipe.schedule, steps=recipe.schedule.steps // len(alphas))

    def run(phase: int, alpha: float) -> History:
        frozen = recipe.method == "frozen" and alpha == 1
        network.encoder.requires_grad_(not frozen)
        network.classifier.requires_grad_(alpha > 0)
        network.decoder.requires_grad_(alpha < 1)
        draw = _batches(model, data, replace(recipe, method="supervised") if frozen else recipe)

        def loss_of(rng: Generator, step: int) -> Tensor:
            guess = recipe.pseudo_labels and recipe.method == "sslae" and step >= GUESS_AFTER * schedule.steps
            levels, targets = (part.to(device) for part in draw(rng, guess))
            network.encoder.train(not frozen)  # batch norm would otherwise go on changing it
            return joint_loss(model, levels, with_any_threat(targets, model), alpha, plain=recipe.fixed_windows)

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

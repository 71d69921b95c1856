"""What goes into a batch when a site is learnt."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from daswatch.datasets.targets import CORE_M, HALO_M
from daswatch.features.grid import ROW_S
from daswatch.models.dense import DenseSSLAE
from daswatch.models.model import Model
from daswatch.training.data.crops import Crop, Cropper, collate, distort, overlay, stretches
from daswatch.training.data.examples import Example
from daswatch.training.data.windows import Windows
from daswatch.training.fitting.recipe import Recipe
from daswatch.types import BACKGROUND, Label

DENSE_OUTPUTS = (64, 28)
SHARES = {"event": 0.2, "background": 0.15, "suspect": 0.2, "unlabelled": 0.15, "simulated": 0.3}
OVERLAID = 0.4
SURE_ABSENT = 0.1


@dataclass(frozen=True)
class TrainingData:
    """`teacher` is the model as it started. It answers for the harmless classes that the site's labels never use.

    `site_windows` and `validation_windows` are for a recipe with fixed windows, which otherwise chooses its own.
    """

    site: Sequence[Example]
    validation: Sequence[Example]
    simulated: Sequence[Example] = field(default_factory=list)
    hard_negatives: Sequence[Example] = field(default_factory=list)
    teacher: Model | None = None
    site_windows: Windows | None = None
    validation_windows: Windows | None = None


class Anchors:
    """Draws crops at labels: first a class, so that each counts alike, then a label by its length."""

    def __init__(self, cropper: Cropper, examples: Sequence[Example], names: Sequence[str]) -> None:
        self.cropper = cropper
        by_class: dict[str, list[tuple[Example, Label]]] = defaultdict(list)
        for example in examples:
            for label in example.labels:
                if label.label in names:
                    by_class[label.label].append((example, label))
        self.groups = list(by_class.values())
        # The root keeps one short row that marks a false alarm from drowning among hours of quiet.
        self.weights = [
            np.cumsum([np.sqrt(label.duration_s * max(label.width_m or 0, HALO_M)) for _, label in group])
            for group in self.groups
        ]

    def draw(self, rng: Generator, augment: bool) -> Crop:
        k = rng.integers(len(self.groups))
        example, label = self.groups[k][int(np.searchsorted(self.weights[k], rng.uniform(0, self.weights[k][-1])))]
        cropper = self.cropper
        sheet = example.sheet
        time_s = label.start.timestamp() + rng.uniform(0, label.duration_s)
        reach_m = max(CORE_M, (label.width_m or 0) / 2 * (label.label == BACKGROUND))
        place_m = np.clip(
            label.position_at(np.array(time_s)) + rng.uniform(-reach_m, reach_m), *sheet.positions_m[[0, -1]]
        )
        row = (time_s - sheet.start_s) / ROW_S + rng.uniform(-0.3, 0.3) * np.ptp(cropper.spoken_rows)
        cell = place_m / sheet.cell_m - sheet.first_cell + rng.uniform(-0.35, 0.35) * np.ptp(cropper.spoken_cells)
        return cropper.at(example, row, cell, *(stretches(rng) if augment else (1, 1)))


def cropper_for(model: Model) -> Cropper:
    return Cropper(model.network, len(model.taught), DENSE_OUTPUTS if isinstance(model.network, DenseSSLAE) else (1, 1))


class Mixer:
    """Labelled events, background and its suspects, unlabelled stretches and simulated scenes, alone or overlaid."""

    def __init__(self, model: Model, data: TrainingData, recipe: Recipe) -> None:
        site = data.site
        simulated = data.simulated
        self.model = model
        self.site = site
        self.recipe = recipe
        self.cropper = cropper_for(model)
        self.anchors = {
            "event": Anchors(self.cropper, site, model.names),
            "background": Anchors(self.cropper, site, [BACKGROUND]),
            "suspect": Anchors(self.cropper, data.hard_negatives, [BACKGROUND]),
            "simulated": Anchors(self.cropper, simulated, (*model.threats, BACKGROUND)),
        }
        self.teacher = data.teacher
        listed = {label.label for example in (*site, *data.validation) for label in example.labels}
        self.unlisted = [k for k, kind in enumerate(model.classes) if not kind.threat and kind.name not in listed]
        self.areas = np.cumsum([example.area for example in site])
        usable = {kind: bool(anchors.groups) for kind, anchors in self.anchors.items()}
        usable["unlabelled"] = recipe.method != "supervised"
        self.kinds = [kind for kind in SHARES if usable[kind]]
        self.toppings = [kind for kind in ("event", "simulated") if usable[kind]]

    def batch(self, rng: Generator, guess: bool = False) -> tuple[Tensor, Tensor]:
        """With `guess`, unlabelled crops count as quiet where the network is sure that they are.

        Its sure threats are not learnt from, since a recurring false alarm would then teach itself.
        """
        shares = np.array([SHARES[kind] for kind in self.kinds])
        # Evenly spaced draws give each batch nearly the intended mix.
        spots = (np.arange(self.recipe.batch) + rng.random()) / self.recipe.batch * shares.sum()
        kinds = [self.kinds[k] for k in np.searchsorted(np.cumsum(shares), spots)]
        crops = [self._draw(rng, kind) for kind in kinds]
        self._remind([crop for crop, kind in zip(crops, kinds, strict=True) if kind != "simulated"])
        if guess and "unlabelled" in kinds:
            self._guess([crop for crop, kind in zip(crops, kinds, strict=True) if kind == "unlabelled"])
        for k, kind in enumerate(kinds):
            toppings = [one for one in self.toppings if self.recipe.augment or (one == "simulated" and kind != one)]
            if toppings and rng.random() < OVERLAID:
                crops[k] = overlay(crops[k], self._draw(rng, toppings[rng.integers(len(toppings))]))
        return collate(
            [distort(rng, crop, self.model.features.floor_db) for crop in crops] if self.recipe.augment else crops
        )

    def _draw(self, rng: Generator, kind: str) -> Crop:
        if kind != "unlabelled":
            return self.anchors[kind].draw(rng, self.recipe.augment)
        example = self.site[int(np.searchsorted(self.areas, rng.uniform(0, self.areas[-1])))]
        return self.cropper.anywhere(rng, example, self.recipe.augment)

    @torch.no_grad()
    def _remind(self, crops: list[Crop]) -> None:
        """With no targets at all on the site, its vehicles would drift, and each come apart into several."""
        if not (self.teacher and self.unlisted and crops):
            return
        scores = self.teacher.network.eval()(collate(crops)[0]).sigmoid().permute(0, 2, 3, 1).numpy()
        for crop, answers in zip(crops, scores, strict=True):
            for k in self.unlisted:
                np.copyto(crop.targets[:, :, k], answers[:, :, k], where=np.isnan(crop.targets[:, :, k]))

    @torch.no_grad()
    def _guess(self, crops: list[Crop]) -> None:
        network = self.model.network.eval()
        levels = collate(crops)[0].to(next(network.parameters()).device)
        scores = network(levels).sigmoid()[:, self.model.taught_outputs]
        nearby = torch.nn.functional.max_pool2d(scores, (7, 5), stride=1, padding=(3, 2))
        guesses = torch.where(nearby < SURE_ABSENT, 0, torch.nan)
        network.train()
        for crop, guess in zip(crops, guesses.permute(0, 2, 3, 1).cpu().numpy(), strict=True):
            np.copyto(crop.targets, guess, where=np.isnan(crop.targets))

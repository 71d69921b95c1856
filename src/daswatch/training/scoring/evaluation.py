"""A model beside a label table: its scores, its reconstructions and its mistakes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from daswatch.datasets.tables import as_row
from daswatch.errors import InputError
from daswatch.features.grid import ROW_S
from daswatch.io.read_report import ReadReport
from daswatch.models.model import Model
from daswatch.training.data.crops import Cropper, collate
from daswatch.training.data.examples import Example
from daswatch.training.data.mixer import Anchors
from daswatch.training.data.site_data import SiteData, seen_by
from daswatch.training.fitting.objective import psnr_db_of
from daswatch.training.scoring.first_stage import Assessment, assess
from daswatch.types import BACKGROUND, VEHICLE, Label, Progress, no_progress

PICTURES_A_CLASS = 48
PICTURE_ROWS = 96
PICTURE_M = 102.4
MAX_MISTAKES = 60


@dataclass(frozen=True, eq=False)
class Reconstructions:
    """`psnr_db[window]` for one class, and its middling window as it went in and came out, [row, cell, band]."""

    psnr_db: np.ndarray
    wanted: np.ndarray
    drawn: np.ndarray


@dataclass(frozen=True, eq=False)
class Mistake:
    """A miss, a wrong name or a nuisance, with the levels around it from `start_s` and `from_m` on."""

    kind: str
    labels: tuple[Label, ...]
    levels: np.ndarray
    start_s: float
    from_m: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    model: Model
    assessment: Assessment
    reconstructions: dict[str, Reconstructions]
    mistakes: list[Mistake]
    cautions: list[str]
    read_report: ReadReport

    def summary(self) -> dict[str, Any]:
        """Every figure, as `evaluate --json` prints it."""
        scores = self.assessment.events
        names = sorted(
            {outcome.threat.label for outcome in scores.outcomes} | {event.label for event in scores.nuisances}
        )
        psnr_db = np.concatenate([one.psnr_db for one in self.reconstructions.values()])
        weights = np.random.default_rng(0).poisson(1, (400, len(psnr_db))) + 1e-9
        return {
            "model": self.model.hash,
            "events": scores.summary()
            | {"unjudged": self.assessment.unjudged, "by_class": {name: scores.of(name).summary() for name in names}},
            "windows": self.assessment.windows.summary()
            | {
                "psnr_db": float(psnr_db.mean()),
                "psnr_db_interval": np.percentile(weights @ psnr_db / weights.sum(axis=1), [2.5, 97.5]).tolist(),
            },
            "missed": [as_row(outcome.threat) for outcome in scores.outcomes if not outcome.found],
            "nuisances": [as_row(event) for event in scores.nuisances],
            "warnings": self.cautions,
        }


def evaluate_site(
    site: SiteData, model: Model, progress: Progress = no_progress, harmless: Collection[str] = ()
) -> Evaluation:
    """A class that the model lacks is a threat, unless it is one of `harmless`."""
    labelled = [recording for recording, labels in site.labels.items() if labels]
    cautions = [f"the model was trained on {name}, so these scores flatter it" for name in seen_by(model, labelled)]
    if strangers := sorted({label.label for label in site.all_labels} - {*model.names, BACKGROUND, VEHICLE, *harmless}):
        if len(strangers) == len({label.label for label in site.all_labels}):
            raise InputError(
                f"the model knows none of the labels' classes ({', '.join(strangers)}); it has {', '.join(model.names)}"
            )
        cautions.append(
            f"the model has no class {', '.join(strangers)}; those rows count as threats, unless --harmless names them"
        )
    with TemporaryDirectory(prefix="daswatch-") as folder:
        examples = site.examples(model, Path(folder), progress, labelled_only=True)
        assessment = assess(
            model, examples, progress=partial(progress, "Scoring"), advised=True, other_threats=strangers
        )
        if not assessment.windows.counts.any():
            raise InputError("nothing to evaluate: no labelled stretch has usable samples")
        if not any(label.label == BACKGROUND for label in site.all_labels):
            cautions.append("no row says background, so nuisance events are counted only beside labelled threats")
        return Evaluation(
            model, assessment, _reconstructions(model, examples), _mistakes(assessment), cautions, site.read_report
        )


@torch.no_grad()
def _reconstructions(model: Model, examples: list[Example]) -> dict[str, Reconstructions]:
    network = model.network
    rng = np.random.default_rng(0)
    found = {}
    cropper = Cropper(network, len(model.taught), (1, 1))
    cells = round(PICTURE_M / model.features.cell_m)
    for name in (*model.names, BACKGROUND):
        anchors = Anchors(cropper, examples, [name])
        if anchors.groups:
            levels, _ = collate([anchors.draw(rng, augment=False) for _ in range(PICTURES_A_CLASS)])
            pair = network.reconstruct(network.encode(levels), levels)
            left = max(0, (pair[0].shape[3] - cells) // 2)
            pictures = [one[:, :, -PICTURE_ROWS:, left : left + cells] for one in pair]
            psnr_db = psnr_db_of(*pictures)
            drawn, wanted = (one.clamp(0, 1).permute(0, 2, 3, 1).numpy() for one in pictures)
            middling = np.argsort(psnr_db)[len(psnr_db) // 2]
            found[name] = Reconstructions(psnr_db.astype(float), wanted[middling], drawn[middling])
    return found


def _mistakes(assessment: Assessment) -> list[Mistake]:
    scores = assessment.events
    mistakes = []
    cases: list[tuple[str, tuple[Label, ...]]] = [
        ("Missed", (one.threat, *one.events)) for one in scores.outcomes if not one.found
    ]
    cases = cases[:MAX_MISTAKES] + [("False alarm", (event,)) for event in scores.nuisances[:MAX_MISTAKES]]
    cases += [("Misnamed", (one.threat, *one.events)) for one in scores.outcomes if one.found and not one.named][
        :MAX_MISTAKES
    ]
    for kind, labels in cases:
        label = labels[0]
        sheet = assessment.homes[labels[0]].sheet
        row = max(0, int((label.start.timestamp() - 8 - sheet.start_s) / ROW_S))
        cell = max(0, int((label.position_m - 130) / sheet.cell_m) - sheet.first_cell)
        levels = sheet.levels[
            row : row + int((min(label.duration_s, 60) + 16) / ROW_S), cell : cell + int(260 / sheet.cell_m)
        ]
        mistakes.append(
            Mistake(
                kind, labels, np.array(levels), sheet.start_s + row * ROW_S, (sheet.first_cell + cell) * sheet.cell_m
            )
        )
    return mistakes

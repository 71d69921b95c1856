"""Gathering what a first stage learns from, and refusing data that would teach it to call everything a threat."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from daswatch.errors import InputError
from daswatch.features.filters import HEADROOM
from daswatch.models.dense import DenseSSLAE
from daswatch.models.model import Model
from daswatch.simulation.corpus import varied_scene
from daswatch.training.data.crops import Cropper
from daswatch.training.data.examples import Example, is_stored, store_scene, stored_scene
from daswatch.training.data.hard_negatives import hard_negatives
from daswatch.training.data.mixer import Anchors, TrainingData
from daswatch.training.fitting.recipe import Recipe
from daswatch.types import BACKGROUND, Label, Progress

REPLAY_SEEDS = 2_000_000  # the first of them
BACKGROUND_DRAWS = 200  # background that is clear in none of so many windows would hardly ever reach a batch
NO_NEGATIVES = "so the network would never see what is not an event, and would call everything one"


def needs_background(model: Model, recipe: Recipe, pretrained: bool) -> bool:
    """Whether the site's background labels are the only negatives.

    The default network also learns from the fibre beside each track. That is enough once pre-training or simulated
    scenes have shown it traffic and weather. A crop of the paper's network holds one window, and nothing beside it.
    """
    return not isinstance(model.network, DenseSSLAE) or not (pretrained or recipe.simulated_scenes)


def check_background_row(labels: Iterable[Label]) -> None:
    if not any(label.label == BACKGROUND for label in labels):
        raise InputError(
            f"no label says background, {NO_NEGATIVES}; what no row covers is unlabelled, not quiet. "
            "If every event is listed, add a row with the class background and no file, time or position"
        )


def check_negatives(model: Model, examples: Sequence[Example]) -> None:
    """A background row may have been held out, or lie wholly under events, or be in a file that was skipped."""
    anchors = Anchors(Cropper(model.network, len(model.taught), (1, 1)), examples, [BACKGROUND])
    sought = [model.names.index(name) for name in model.threats or model.names]
    rng = np.random.default_rng(0)
    crops = (anchors.draw(rng, augment=False) for _ in range(BACKGROUND_DRAWS if anchors.groups else 0))
    if not any((crop.targets[0, 0, sought] == 0).all() for crop in crops):
        raise InputError(
            f"no background that is clear of events is left to train on, {NO_NEGATIVES}; "
            "label more background, in several recordings"
        )


def simulated_examples(model: Model, count: int, folder: Path, progress: Progress) -> list[Example]:
    """Varied scenes, whose levels are computed once and kept in `folder`."""
    rate_hz = math.ceil(HEADROOM * max(high for _, high in model.features.bands_hz))
    examples = []
    for k in range(count):
        if not is_stored(path := folder / f"scene-{k}"):
            store_scene(varied_scene(REPLAY_SEEDS + k, rate_hz), model.features, path)
        examples.append(stored_scene(path, model, folder))
        progress("Simulating threats", (k + 1) / count)
    return examples


def training_data(
    model: Model, site: Sequence[Example], validation: Sequence[Example], simulated: Sequence[Example], pretrained: bool
) -> TrainingData:
    """A pre-trained `model` adds its suspects and is the teacher, so it must not be the copy that is trained."""
    if not pretrained:
        return TrainingData(site, validation, simulated)
    return TrainingData(site, validation, simulated, hard_negatives(model, site), teacher=model)

"""The model that training starts from: a new one, or an earlier one with the site's classes and bands."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch

from daswatch.errors import InputError, UsageError
from daswatch.features.grid import FeatureSpec
from daswatch.models.dense import DenseSSLAE
from daswatch.models.model import STANDARD_CLASSES, ClassSpec, Model, count_outputs
from daswatch.models.network import Network
from daswatch.models.paper import PAPER_FEATURES, TWO_BAND_FEATURES, PaperSSLAE
from daswatch.types import BACKGROUND, Label

PRESETS = {"default": FeatureSpec(), "paper": PAPER_FEATURES, "paper-2band": TWO_BAND_FEATURES}
MAX_CLASSES = 32

Bands = Sequence[tuple[float, float]]


def classes_for(labels: Sequence[Label], base: Model | None, harmless: Collection[str]) -> tuple[ClassSpec, ...]:
    """The base model's classes, then the table's. A new one moves as its labels do, and is a threat by default."""
    classes = {kind.name: kind for kind in base.classes} if base else {}
    names = {label.label for label in labels} - {BACKGROUND}
    classes |= {kind.name: kind for kind in STANDARD_CLASSES if kind.name in names and kind.name not in classes}
    for name in sorted(names - set(classes)):
        speed_m_s = np.median(
            [abs(one.end_position_m - one.position_m) / one.duration_s for one in labels if one.label == name]
        )
        classes[name] = ClassSpec(name, speed_m_s=round(float(speed_m_s), 1), pause_s=3 if speed_m_s > 5 else 25)
    for name in harmless:
        if name.lower() not in classes:
            raise UsageError(f"--harmless {name}: there is no such class; the classes are {', '.join(classes)}")
        classes[name.lower()] = replace(classes[name.lower()], threat=False)
    if not classes:
        raise InputError("the labels hold only background, which can adapt a model but not make one from scratch")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"the labels name {len(classes)} classes, past the limit of {MAX_CLASSES}")
    return tuple(classes.values())


def starting_model(
    classes: tuple[ClassSpec, ...], base: Model | None, preset: str, bands: Bands | None, seed: int
) -> Model:
    torch.manual_seed(seed)
    features = base.features if base else PRESETS[preset]
    if bands:
        features = replace(features, bands_hz=tuple(sorted((float(low), float(high)) for low, high in bands)))
    shape = (len(features.bands_hz), count_outputs(classes))
    if base is None:
        return Model(DenseSSLAE(*shape) if preset == "default" else PaperSSLAE(*shape), features, classes)
    network: Network = PaperSSLAE(*shape)
    if isinstance(base.network, DenseSSLAE):
        network = DenseSSLAE.from_description(*shape, base.network.describe())
    elif features != base.features:
        raise UsageError("a paper model cannot change its bands; train one with --from scratch")
    model = replace(base, network=network, features=features, classes=classes, scores={})
    _inherit(model, base)
    return model


def _inherit(model: Model, base: Model) -> None:
    """Copy the weights. A new class starts as rare, and each old band hands its weights to the nearest new one."""
    old, new = base.network.state_dict(), model.network.state_dict()
    head = [name for name in new if name.startswith("classifier.")][-2:]
    for name in new:
        if name in head:
            new[name][: len(base.classes)] = old[name][: len(base.classes)]
            if model.outputs > len(model.classes) and base.threats:
                new[name][-1] = old[name][base.gate]
        elif new[name].shape == old[name].shape:
            new[name].copy_(old[name])
    if model.features != base.features:
        old_hz, new_hz = (np.log(one.features.bands_hz).mean(axis=1) for one in (base, model))
        heirs = torch.tensor([*np.abs(old_hz[:, None] - new_hz).argmin(axis=1), len(new_hz)])
        first = next(iter(new))
        new[first].zero_().view(-1, len(new_hz) + 1).index_add_(1, heirs, old[first].view(-1, len(old_hz) + 1))

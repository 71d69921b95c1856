"""The model that training starts from: a new one, or an earlier one with the site's classes and bands."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import torch

from daswatch.errors import InputError, UsageError
from daswatch.features.filters import NARROWEST
from daswatch.features.grid import DEFAULT_FEATURES
from daswatch.models.dense import DenseSSLAE
from daswatch.models.model import STANDARD_CLASSES, ClassSpec, Model, StrikeRule, count_outputs
from daswatch.models.network import Network
from daswatch.models.paper import PAPER_FEATURES, TWO_BAND_FEATURES, PaperSSLAE
from daswatch.types import BACKGROUND, Label

PRESETS = {"default": DEFAULT_FEATURES, "paper": PAPER_FEATURES, "paper-2band": TWO_BAND_FEATURES}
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
        bands_hz = tuple(sorted((float(low), float(high)) for low, high in bands))
        if bands_hz != features.bands_hz:
            features = replace(features, bands_hz=bands_hz, upper_bands_hz=_above(features.upper_bands_hz, bands_hz))
    strikes = base.strikes if base else None
    if base is None and preset == "default" and StrikeRule().label in (kind.name for kind in classes):
        strikes = StrikeRule()
    shape = (features.band_planes, count_outputs(classes, strikes))
    if base is None:
        new = DenseSSLAE(*shape) if preset == "default" else PaperSSLAE(*shape)
        return Model(new, features, classes, strikes=strikes)
    network: Network = PaperSSLAE(*shape)
    if isinstance(base.network, DenseSSLAE):
        network = DenseSSLAE.from_description(*shape, base.network.describe())
    elif features != base.features:
        raise UsageError("a paper model cannot change its bands; train one with --from scratch")
    model = replace(base, network=network, features=features, classes=classes, scores={})
    _inherit(model, base)
    return model


def _above(upper_bands_hz: Bands, bands_hz: Bands) -> tuple[tuple[float, float], ...]:
    """What is left of the upper bands above a user's own, so that choosing bands never deafens a model to a saw."""
    top_hz = max(high for _, high in bands_hz)
    return tuple((max(low, top_hz), high) for low, high in upper_bands_hz if high > NARROWEST * top_hz)


def _inherit(model: Model, base: Model) -> None:
    """Copy the weights. A new class starts as rare, and each old band hands its weights to the nearest new one."""
    old = base.network.state_dict()
    new = model.network.state_dict()
    head = [name for name in new if name.startswith("classifier.")][-2:]
    for name in new:
        if name in head:
            new[name][: len(base.classes)] = old[name][: len(base.classes)]
            if len(model.threats) > 1 and base.threats:
                new[name][model.gate] = old[name][base.gate]
            if base.strikes:
                new[name][-1] = old[name][-1]
        elif new[name].shape == old[name].shape:
            new[name].copy_(old[name])
    if model.features != base.features:
        old_hz, new_hz = (np.log(one.features.plane_bands_hz).mean(axis=1) for one in (base, model))
        heirs = torch.tensor([*np.abs(old_hz[:, None] - new_hz).argmin(axis=1), len(new_hz)])
        first = next(iter(new))
        new[first].zero_().view(-1, len(new_hz) + 1).index_add_(1, heirs, old[first].view(-1, len(old_hz) + 1))

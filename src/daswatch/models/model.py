"""A detector's model: its two networks, its features, its classes and its thresholds."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from daswatch.errors import ModelError
from daswatch.features.grid import ROW_S, FeatureSpec
from daswatch.files import PathLike
from daswatch.models.clip_model import ClipModel
from daswatch.models.dense import DenseSSLAE
from daswatch.models.folder import Weights, as_bytes, reading_folder, write_folder
from daswatch.models.network import Network
from daswatch.models.paper import PaperSSLAE

BUNDLED = Path(__file__).parent / "bundled"


@dataclass(frozen=True)
class ClassSpec:
    """A kind of event: how fast it usually moves, and how long it may fall silent and still be one event."""

    name: str
    threat: bool = True
    speed_m_s: float = 0.0
    pause_s: float = 25.0


@dataclass(frozen=True)
class Thresholds:
    """A track gains evidence while it scores above `score` and loses it below. With `evidence`, it is an event.

    Evidence grows by ln((1 - score) / (1 - p)) a second, so a clear event opens sooner than a doubtful one.
    """

    score: float = 0.6
    evidence: float = 8.0

    def __post_init__(self) -> None:
        if not (0 < self.score < 0.99 and self.evidence > 0):
            raise ValueError(f"{self} needs a score between 0 and 0.99, and evidence above 0")


@dataclass(frozen=True)
class Advice:
    """How the second stage is heeded, if it is `on`.

    Its mean log scores count `weight` times the first stage's in naming an event, and a score above `reject` for
    background costs a candidate its evidence.
    """

    on: bool = False
    weight: float = 0.3
    reject: float = 0.8


STANDARD_CLASSES = (
    ClassSpec("footsteps", speed_m_s=2, pause_s=18),
    ClassSpec("digging", pause_s=30),
    ClassSpec("hammering"),
    ClassSpec("machinery", speed_m_s=0.1, pause_s=30),
    ClassSpec("vehicle", threat=False, speed_m_s=18, pause_s=2.5),
)


def count_outputs(classes: Sequence[ClassSpec]) -> int:
    """A sigmoid for each class and, where threats could be confused, a last one for "any threat".

    That one stays sure of an intruder whom the others cannot name.
    """
    return len(classes) + (sum(kind.threat for kind in classes) > 1)


@dataclass(frozen=True, eq=False)
class Model:
    """A network with all that is needed to feed it and to read its scores."""

    network: Network = field(repr=False)
    features: FeatureSpec
    classes: tuple[ClassSpec, ...]
    threat_thresholds: Thresholds = Thresholds()
    harmless_thresholds: Thresholds = Thresholds(0.5, 2.5)
    trained_on: dict[str, Any] = field(default_factory=dict, repr=False)
    scores: dict[str, Any] = field(default_factory=dict, repr=False)
    second: ClipModel | None = field(default=None, repr=False)  # its classes are the threats, then background
    advice: Advice = Advice()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(kind.name for kind in self.classes)

    @property
    def threats(self) -> tuple[str, ...]:
        return tuple(kind.name for kind in self.classes if kind.threat)

    @property
    def outputs(self) -> int:
        return count_outputs(self.classes)

    @property
    def gate(self) -> int:
        """The output that says whether there is any threat."""
        return self.outputs - 1 if len(self.threats) > 1 else self.names.index(self.threats[0])

    @property
    def heeded(self) -> ClipModel | None:
        """The second stage, if its opinion is on."""
        return self.second if self.advice.on else None

    @cached_property
    def hash(self) -> str:
        """Differs between any two models that could give different events."""
        settings = [self.settings(), self.second and self.second.settings()]
        return hashlib.sha256(json.dumps(settings).encode() + as_bytes(self._weights())).hexdigest()[:16]

    def save(self, folder: PathLike) -> None:
        """Write the folder. An older model there is replaced once this one is whole."""
        card = {**self.settings(), "trained_on": self.trained_on, "scores": self.scores}
        write_folder(folder, card | (self.second.card() if self.second else {}), self._weights())

    def with_second_opinion(self, on: bool | None) -> Model:
        """None leaves it as the model has it."""
        if on and not self.second:
            raise ModelError("this model has no second stage to give an opinion")
        return self if on is None else replace(self, advice=replace(self.advice, on=on))

    def with_second_scores(self) -> Model:
        """The same events, with the second stage's scores on them even if it is not heeded."""
        return replace(self, advice=Advice(True, 0, 1)) if self.second and not self.advice.on else self

    def _weights(self) -> Weights:
        return {**self.network.state_dict(), **(self.second.weights() if self.second else {})}

    def settings(self) -> dict[str, Any]:
        return {
            "architecture": self.network.describe(),
            "bands_hz": [[float(low), float(high)] for low, high in self.features.bands_hz],
            "filter_order": self.features.order,
            "grid": {"row_s": ROW_S, "cell_m": self.features.cell_m},
            "classes": [asdict(kind) for kind in self.classes],
            "thresholds": {"threats": asdict(self.threat_thresholds), "harmless": asdict(self.harmless_thresholds)},
            "second_opinion": asdict(self.advice),
        }


def load_model(folder: PathLike | Model | None = None) -> Model:
    """The model in `folder`; by default the bundled one, which was trained on simulated data alone."""
    if isinstance(folder, Model):
        return folder
    with reading_folder(BUNDLED if folder is None else Path(folder)) as (card, weights):
        if "clips" in card and "architecture" not in card:
            raise ModelError(f"{folder}: is a model for clips; use it with daswatch clips")
        features = FeatureSpec(tuple(map(tuple, card["bands_hz"])), card["filter_order"], card["grid"]["cell_m"])
        classes = tuple(ClassSpec(**kind) for kind in card["classes"])
        network = _network(card["architecture"], len(features.bands_hz), count_outputs(classes))
        second = ClipModel.from_card(card, weights) if "clips" in card else None
        network.load_state_dict(weights)
        threats, harmless = (Thresholds(**card["thresholds"][group]) for group in ("threats", "harmless"))
        notes, advice = (card["trained_on"], card["scores"]), Advice(**card.get("second_opinion", {}))
        return Model(network.eval(), features, classes, threats, harmless, *notes, second, advice)


def _network(architecture: dict[str, Any], bands: int, outputs: int) -> Network:
    if architecture["name"] == "dense":
        return DenseSSLAE.from_description(bands, outputs, architecture)
    if architecture["name"] == "paper":
        return PaperSSLAE(bands, outputs)
    raise ValueError(f"unknown architecture {architecture['name']!r}")

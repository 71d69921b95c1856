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
from daswatch.models.folder import Weights, as_bytes, as_card, reading_folder, write_folder
from daswatch.models.network import Network
from daswatch.models.paper import PaperSSLAE
from daswatch.types import STRIKE, UNKNOWN

BUNDLED = Path(__file__).parent / "bundled"


@dataclass(frozen=True)
class ClassSpec:
    """A kind of event.

    Attributes:
        name: Its class, in labels and events.
        threat: Whether it alarms by default.
        speed_m_s: How fast it usually moves.
        pause_s: How long it may fall silent and still be one event.
        evidence_factor: It opens an event on this many times the threshold's evidence.
        odds_factor: The odds of a peak that is all of this class count this many times.
        top_speed_m_s: How fast it can move, if that is over three times its usual speed.
    """

    name: str
    threat: bool = True
    speed_m_s: float = 0.0
    pause_s: float = 25.0
    evidence_factor: float = 1.0
    odds_factor: float = 1.0
    top_speed_m_s: float = 0.0


@dataclass(frozen=True)
class StrikeRule:
    """Single strikes in one place are `label` from the `needed`th on, if none is over `longest_gap_s` after the last.

    It is the model's long memory: strikes 15 s apart are never in the network's window together.
    """

    label: str = "digging"
    needed: int = 4  # so that one can be missed by the fifth, and a gate's two knocks are far from enough
    longest_gap_s: float = 22.0
    score: float = 0.25  # of the strike output; it can be low, since chance strikes seldom make a series


@dataclass(frozen=True)
class Thresholds:
    """A track gains evidence while it scores above `score` and loses it below. With `evidence`, it is an event.

    Evidence grows by ln((1 - score) / (1 - p)) a second, so a clear event opens sooner than a doubtful one. An
    event that is going on needs only the score `hold`, if that is given.
    """

    score: float = 0.6
    evidence: float = 8.0
    hold: float | None = None

    def __post_init__(self) -> None:
        if not (0 < self.score < 0.99 and self.evidence > 0 and 0 < (self.hold or self.score) <= self.score):
            raise ValueError(f"{self} needs a score between 0 and 0.99, evidence above 0, and no higher a hold")


@dataclass(frozen=True)
class Advice:
    """How the second stage's classifier is heeded, if it is `on`.

    Attributes:
        weight: Its mean log scores count this many times the first stage's in naming an event.
        reject: A score above this for background costs a candidate its evidence.
        clear: A candidate that scores this much never waits for an opinion; at 0, none does.
        doubt: A candidate waits while its opinions' mean score for background is above this.
        suspect: A score above this for background makes new candidates in that place wait too.
        beams: Whether it hears a located source's beam, besides the liveliest channel.
    """

    on: bool = False
    weight: float = 0.3
    reject: float = 0.8
    clear: float = 0.0
    doubt: float = 1.0
    suspect: float = 1.0
    beams: bool = False


# A crossing is over in seconds, so footsteps need little evidence. A machine or something unexplained stays, and is
# told from an idling lorry or a gust by lasting.
STANDARD_CLASSES = (
    ClassSpec("footsteps", speed_m_s=2, pause_s=18, evidence_factor=0.3),
    ClassSpec("digging", pause_s=30, evidence_factor=0.4, odds_factor=1.5),
    ClassSpec("hammering", evidence_factor=0.7, odds_factor=1.5),
    ClassSpec("machinery", speed_m_s=0.1, pause_s=30, evidence_factor=3, odds_factor=3, top_speed_m_s=3.5),
    ClassSpec(UNKNOWN, evidence_factor=3, odds_factor=3),
    ClassSpec("vehicle", threat=False, speed_m_s=18, pause_s=10),
)


def count_outputs(classes: Sequence[ClassSpec], strikes: StrikeRule | None = None) -> int:
    """A sigmoid for each class; then, where threats could be confused, one for "any threat"; then one for strikes.

    "Any threat" stays sure of an intruder whom the others cannot name.
    """
    return len(classes) + (sum(kind.threat for kind in classes) > 1) + (strikes is not None)


@dataclass(frozen=True, eq=False)
class Model:
    """A network with all that is needed to feed it and to read its scores."""

    network: Network = field(repr=False)
    features: FeatureSpec
    classes: tuple[ClassSpec, ...]
    threat_thresholds: Thresholds = Thresholds()
    harmless_thresholds: Thresholds = Thresholds(0.4, 3.5, hold=0.35)
    trained_on: dict[str, Any] = field(default_factory=dict, repr=False)
    scores: dict[str, Any] = field(default_factory=dict, repr=False)
    second: ClipModel | None = field(default=None, repr=False)  # its classes are the threats, then background
    advice: Advice = Advice()
    strikes: StrikeRule | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(kind.name for kind in self.classes)

    @property
    def threats(self) -> tuple[str, ...]:
        return tuple(kind.name for kind in self.classes if kind.threat)

    @property
    def taught(self) -> tuple[str, ...]:
        """What its targets are drawn for."""
        return (*self.names, STRIKE) if self.strikes else self.names

    @property
    def taught_outputs(self) -> list[int]:
        """The output that answers for each of `taught`."""
        of_strikes = [self.outputs - 1] if self.strikes else []
        return [*range(len(self.classes)), *of_strikes]

    @property
    def output_names(self) -> tuple[str, ...]:
        any_threat = ["any threat"] if len(self.threats) > 1 else []
        strike = ["strike"] if self.strikes else []
        return (*self.names, *any_threat, *strike)

    @property
    def outputs(self) -> int:
        return count_outputs(self.classes, self.strikes)

    @property
    def gate(self) -> int:
        """The output that says whether there is any threat."""
        return len(self.classes) if len(self.threats) > 1 else self.names.index(self.threats[0])

    @property
    def second_stage_in_use(self) -> ClipModel | None:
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
        features = as_card(self.features, optional=["upper_bands_hz", "floor_db"])
        added: dict[str, Any] = {name: features[name] for name in ("upper_bands_hz", "floor_db") if name in features}
        if self.strikes:
            added["strikes"] = asdict(self.strikes)
        return {
            "architecture": self.network.describe(),
            "bands_hz": [[float(low), float(high)] for low, high in self.features.bands_hz],
            "filter_order": self.features.order,
            "grid": {"row_s": ROW_S, "cell_m": self.features.cell_m},
            "classes": [
                as_card(kind, optional=["evidence_factor", "odds_factor", "top_speed_m_s"]) for kind in self.classes
            ],
            "thresholds": {
                "threats": as_card(self.threat_thresholds, optional=["hold"]),
                "harmless": as_card(self.harmless_thresholds, optional=["hold"]),
            },
            "second_opinion": as_card(self.advice, optional=["clear", "doubt", "suspect", "beams"]),
            **added,
        }


def load_model(folder: PathLike | Model | None = None) -> Model:
    """The model in `folder`; by default the bundled one, which was trained on simulated data alone."""
    if isinstance(folder, Model):
        return folder
    with reading_folder(BUNDLED if folder is None else Path(folder)) as (card, weights):
        if "clips" in card and "architecture" not in card:
            raise ModelError(f"{folder}: is a model for clips; use it with daswatch clips")
        features = FeatureSpec(
            bands_hz=tuple(map(tuple, card["bands_hz"])),
            order=card["filter_order"],
            cell_m=card["grid"]["cell_m"],
            upper_bands_hz=tuple(map(tuple, card.get("upper_bands_hz", ()))),
            floor_db=card.get("floor_db", FeatureSpec.floor_db),
        )
        classes = tuple(ClassSpec(**kind) for kind in card["classes"])
        strikes = StrikeRule(**card["strikes"]) if "strikes" in card else None
        network = _network(card["architecture"], features.band_planes, count_outputs(classes, strikes))
        second = ClipModel.from_card(card, weights) if "clips" in card else None
        network.load_state_dict(weights)
        return Model(
            network.eval(),
            features,
            classes,
            threat_thresholds=Thresholds(**card["thresholds"]["threats"]),
            harmless_thresholds=Thresholds(**card["thresholds"]["harmless"]),
            trained_on=card["trained_on"],
            scores=card["scores"],
            second=second,
            advice=Advice(**card.get("second_opinion", {})),
            strikes=strikes,
        )


def _network(architecture: dict[str, Any], bands: int, outputs: int) -> Network:
    if architecture["name"] == "dense":
        return DenseSSLAE.from_description(bands, outputs, architecture)
    if architecture["name"] == "paper":
        return PaperSSLAE(bands, outputs)
    raise ValueError(f"unknown architecture {architecture['name']!r}")

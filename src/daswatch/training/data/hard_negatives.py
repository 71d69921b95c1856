"""Finding what a model half takes for a threat where the labels say that there is none.

A crackling splice fills a few cells of a whole site, so random crops would seldom show it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from daswatch.models.model import Model, Thresholds
from daswatch.training.data.examples import Example
from daswatch.training.scoring.first_stage import assess
from daswatch.types import BACKGROUND, Label

DOUBTFUL = Thresholds(score=0.2, evidence=0.4)


def hard_negatives(model: Model, examples: Sequence[Example]) -> list[Example]:
    """The examples that have suspects, with a background label on each suspect in place of their own labels."""
    found = assess(replace(model, threat_thresholds=DOUBTFUL), examples, ())
    labels: dict[Example, list[Label]] = {}
    for event in found.events.nuisances:
        labels.setdefault(found.homes[event], []).append(replace(event, label=BACKGROUND))
    return [replace(example, labels=own) for example, own in labels.items()]

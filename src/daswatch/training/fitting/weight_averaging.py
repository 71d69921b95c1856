"""Averaging a fine-tuned network with the one that it started from.

A few minutes of labels pull a network away from what thousands of sites taught it. Nearer its start it raises fewer
nuisance events for as many threats found, so it goes as far back as the site's own labels allow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from daswatch.models.model import Model
from daswatch.training.data.examples import Example
from daswatch.training.scoring.first_stage import assess

SHARES = (0.25, 0.5, 0.75)
SPARED = 1 / 8  # of the labelled threats: some lie under traffic, and are only ever learnt by heart
EVIDENCE = 4.5  # low, so that a false alarm that is only half unlearnt still counts


def average_weights(model: Model, base: Model, examples: Sequence[Example]) -> float:
    """Change `model` in place, and return the share of its own weights that it keeps."""
    if model.classes != base.classes or model.features != base.features:
        return 1.0
    probe = replace(model, threat_thresholds=replace(model.threat_thresholds, evidence=EVIDENCE))
    own = {name: value.clone() for name, value in model.network.state_dict().items()}
    start = base.network.state_dict()

    def mistakes() -> tuple[int, int]:
        scores = assess(probe, examples, ()).events
        return len(scores.nuisances), sum(not outcome.named for outcome in scores.outcomes)

    nuisances, unnamed = mistakes()
    unnamed += int(SPARED * sum(label.label in model.threats for example in examples for label in example.labels))
    for share in SHARES:
        model.network.load_state_dict({name: share * value + (1 - share) * start[name] for name, value in own.items()})
        now = mistakes()
        if now[0] <= nuisances and now[1] <= unnamed:
            return share
    model.network.load_state_dict(own)
    return 1.0

"""Training a site's next model from the one in use, and setting the two side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.io.pieces import Source
from daswatch.models.model import Model
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.training.data.examples import Example, is_stored, store_scene, stored_scene
from daswatch.training.scoring.first_stage import assess
from daswatch.training.train import Job
from daswatch.training.workspace import workspace
from daswatch.types import NAMED_THREATS, Layout, Progress

FIXED_SEEDS = range(3_000_000, 3_000_012)
FIXED_LAYOUT = Layout(250, 5, 120)
FIXED_STRENGTH_DB = (16, 26)


def fixed_threats(model: Model, folder: Path) -> Iterator[Example]:
    """One clear threat of each standard class on each of twelve simulated sites. No training ever sees them."""
    for seed in FIXED_SEEDS:
        if not is_stored(path := folder / f"fixed-{seed}"):
            rng = np.random.default_rng(seed)
            staged = [
                Threat(str(name), 14, 50, 70 + 140 * k, rng.uniform(*FIXED_STRENGTH_DB), 1.2 * (name == "footsteps"))
                for k, name in enumerate(rng.permutation(NAMED_THREATS))
            ]
            scene = Scene(
                Site.draw(seed, FIXED_LAYOUT), seed, 55, staged, traffic=False, weather=False, over_background=True
            )
            store_scene(scene, model.features, path)
        yield stored_scene(path, model, folder)


def retrain(old: Model, source: Source, labels: Path, out: Path, progress: Progress, **options: Any) -> dict[str, Any]:
    """The new model keeps the old one's threshold, so that only what it has learnt differs."""
    job = Job(source, labels, out, options | {"start_from": old, "evidence": old.threat_thresholds.evidence})
    with workspace(job.out, job.identity()) as folder:
        data = job.prepare(folder, progress)
        new = job.finish(data, job.recipe, folder, progress)
        progress("Comparing", 0)
        sets = {"held_out": data.validation, "taught": data.site, "fixed": list(fixed_threats(new, folder))}
        scores = {
            name: {"old": _score(old, new, examples), "new": _score(new, new, examples)}
            for name, examples in sets.items()
        }
    worse = [name for name in ("fixed", "held_out") if scores[name]["new"]["found"] < scores[name]["old"]["found"]]
    refusal = {"fixed": "the fixed threats", "held_out": "the held-out threats"}[worse[0]] if worse else None
    return {"hash": new.hash, "from": old.hash, "scores": scores, "refused": refusal and f"it misses more of {refusal}"}


def _score(model: Model, drawn_for: Model, examples: Sequence[Example]) -> dict[str, int]:
    """The targets were drawn for the new model, whose first classes are the old one's."""
    scores = assess(model, examples, (), classes=len(drawn_for.taught), advised=True).events
    return {
        "threats": len(scores.outcomes),
        "found": sum(outcome.found for outcome in scores.outcomes),
        "named": sum(outcome.named for outcome in scores.outcomes),
        "nuisances": len(scores.nuisances),
    }

"""How often an event's distance from the cable is right, wrong or left empty, through the whole detector.

python benchmarks/offsets.py [SITES]
"""

import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
from accuracy import FIRST_SEED, SAMPLES, detect

import daswatch
from daswatch.simulation import trials
from daswatch.simulation.scene import START
from daswatch.types import THREATS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from blows import beside_blows

BEST_FIRST = ["right", "empty", "out", "far out", "no event"]


def outcome(events, place_m, offset_m, reach_m=40):
    """Right is within 3 m or 30%. Far out is by over twice that."""
    near = [event for event in events if event.label in THREATS and abs(event.position_m - place_m) < reach_m]
    if not near:
        return "no event", None
    event = max(near, key=lambda event: event.duration_s)
    if event.offset_m is None:
        return "empty", None
    error = abs(event.offset_m - offset_m) / max(3, 0.3 * offset_m)
    return "right" if error <= 1 else "out" if error <= 2 else "far out", abs(event.position_m - place_m)


def show(title, outcomes):
    names, errors_m = zip(*outcomes, strict=True)
    along_m = np.percentile([error_m for error_m in errors_m if error_m is not None] or [np.nan], 90)
    print(f"{title}: {dict(Counter(names).most_common())}; 90% within {along_m:.1f} m along the fibre", flush=True)


def simulated(seeds, model, make=trials.work_aside, **settings):
    for seed in seeds:
        scene = make(seed, **settings)
        threat = scene.staged[0].threat
        yield outcome(detect(scene, model), threat.position_m, threat.offset_m)


def beside_far(seeds, model):
    """By the nearest event that is going on at the end. An empty offset counts as inside any corridor."""
    for seed in seeds:
        scene = trials.near_and_far(seed)
        threat = scene.staged[-1].threat
        events = [event for event in detect(scene, model) if event.end > START + timedelta(seconds=threat.end_s - 13)]
        outcomes = [outcome([event], threat.position_m, threat.offset_m, 70) for event in events]
        yield min(outcomes, key=lambda one: BEST_FIRST.index(one[0]), default=("no event", None))


def main(sites=300, first_seed=FIRST_SEED + 30_000):
    model = daswatch.load_model()
    seeds = range(first_seed, first_seed + sites)
    show("14 to 25 dB, spacing up to 5 m", simulated(seeds, model))
    show("6 to 14 dB", simulated(seeds[: sites // 3], model, strength_db=(6, 14)))
    show("Spacing of 5 to 10 m", simulated(seeds[: sites // 3], model, spacing_m=(5, 10)))
    show("Near work beside a far source", beside_far(seeds[: sites // 2], model))
    show("Far work beside a pump", simulated(seeds[: sites // 3], model, trials.far_beside_a_pump))
    if SAMPLES.is_dir():
        fibres = (beside_blows(SAMPLES, seed) for seed in seeds[: sites // 3])
        show("Real blows", (outcome(daswatch.detect(block, model), *where) for block, *where in fibres))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

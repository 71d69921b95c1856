"""Whether the maps of sensitivity tell the truth: what they predict, beside what is found when threats are staged.

python benchmarks/sensitivity.py [SITES]
"""

import sys
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from accuracy import FIRST_SEED, SAMPLES, STREET, detect

import daswatch
from daswatch.batch.simulate import write_scene
from daswatch.cover.check import FibreCheck
from daswatch.cover.hearing import chance_of
from daswatch.cover.probe import TICK_S, probe
from daswatch.evaluation.overlay import LASTING_S, SPEEDS_M_S, Trial
from daswatch.io.ticks import in_ticks
from daswatch.simulation.nuisances import Hum
from daswatch.simulation.scene import Scene
from daswatch.simulation.shapes import log_uniform
from daswatch.simulation.site import Site
from daswatch.training.scoring.event_scores import score_events
from daswatch.types import THREATS, Layout

LENGTH_M = 300
STRETCH_M = 100
BACKGROUND_S = 184
TRIALS = 6  # for each stretch, both laid over and staged
# The sites take these in turn. At 20 dB alone nearly everything is found, which any map could predict.
REFERENCES_DB = (20, 12, 6)
BINS = (0, 0.4, 0.8, 1.01)


def site_of(seed):
    """It has traffic. Every other one has a loud pump too, and one in four has weather."""
    rng = np.random.default_rng([seed, 16])
    spacing_m = log_uniform(rng, 4, 10)
    site = Site.draw(seed, Layout(200, spacing_m, int(LENGTH_M / spacing_m)))
    pump = replace(Hum.draw(rng, site.ground, 0, LENGTH_M), switched=False, level_db=rng.uniform(25, 45))
    return replace(site, hums=(*site.hums, pump)) if seed % 2 else site, seed % 4 == 0


def staged_share(site, weather, span_m, strength_db, seed, model):
    """In new recordings of the site, with its own soil and coupling. The strength counts from its noise floor."""
    found = 0
    for k in range(TRIALS):
        place_m = span_m[0] + (k + 0.5) / TRIALS * (span_m[1] - span_m[0])
        threat = Trial(list(SPEEDS_M_S)[k % 3], place_m, strength_db, k).threat
        # The simulator counts from the floor beside the threat, and the map from one level for the whole fibre.
        near = np.abs(site.layout.positions_m - place_m).argsort()[:24]
        threat = replace(threat, strength_db=strength_db - 20 * np.log10(np.median(site.noise_rms[near])))
        scene = Scene(
            site, 100 * seed + k + round(span_m[0]), threat.start_s + LASTING_S + 2, [threat], weather=weather
        )
        found += score_events(detect(scene, model), scene.labels, THREATS, 0).found
    return found / TRIALS


def on_one_site(seed, model):
    """For each stretch: the chance by the map, by the monitor's estimate, and as staged."""
    site, weather = site_of(seed)
    reference_db = REFERENCES_DB[seed % 3]
    scene = Scene(site, seed, BACKGROUND_S, weather=weather)
    with tempfile.TemporaryDirectory() as work:
        write_scene(scene, Path(work, "background"))
        options = {"reference_db": reference_db, "trials": TRIALS, "stretch_m": STRETCH_M}
        rows = daswatch.sensitivity(Path(work, "background"), **options)["stretches"]
        check = FibreCheck(site.layout)
        for tick in in_ticks(daswatch.read_blocks(Path(work, "background")), TICK_S):
            check.listen(probe(tick), tick.end.timestamp())
    hearing = check.hearing
    middles_m = (hearing.edges_m[1:] + hearing.edges_m[:-1]) / 2
    estimates = chance_of(reference_db, hearing.weakest_db())
    for row in rows:
        span_m = (row["from_m"], row["to_m"])
        estimate = np.nanmean(estimates[(middles_m >= span_m[0]) & (middles_m <= span_m[1])])
        yield row["chance"], estimate, staged_share(site, weather, span_m, hearing.quiet_db + reference_db, seed, model)


def main(sites=36):
    model = daswatch.load_model()
    seeds = range(FIRST_SEED + 40_000, FIRST_SEED + 40_000 + sites)
    mapped, estimated, staged = np.array([row for seed in seeds for row in on_one_site(seed, model)]).T
    for name, predicted in (("The map", mapped), ("The live estimate", estimated)):
        print(f"{name}: {predicted.mean():.1%} predicted and {staged.mean():.1%} found, on {len(staged)} stretches")
        for low, high in pairwise(BINS):
            own = (predicted >= low) & (predicted < high)
            if own.any():
                print(
                    f"  from {low:.0%}: {predicted[own].mean():.1%} and {staged[own].mean():.1%}, on {own.sum()}",
                    flush=True,
                )
    if SAMPLES.is_dir():
        started = time.monotonic()
        for row in daswatch.sensitivity(SAMPLES / "street", **STREET)["stretches"]:
            print(f"The street from {row['from_m']:.0f} m: {row['found']} of {row['trials']}, {row['weakest_db']} dB")
        print(f"That took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Learning a site from three labelled minutes, beside the bundled model. Simulated, but for the street.

python benchmarks/sites.py WORK_FOLDER [--sites SEED...] [--quiet-km-hours N]
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import SAMPLES, STREET, show_passes

import daswatch
from daswatch.batch.simulate import write_scene
from daswatch.simulation.plan import plan_scene
from daswatch.simulation.scene import Scene
from daswatch.simulation.threats import plan_threats
from daswatch.training.data.examples import is_stored, store_scene, stored_scene
from daswatch.training.scoring.event_scores import EventScores, describe, score_events
from daswatch.training.scoring.first_stage import assess
from daswatch.types import THREATS

LENGTH_M, QUIET_S = 1500, 1200
SITE = {"length_m": LENGTH_M, "rate_hz": 200, "spacing_m": 6, "strength_db": (7, 19)}


def quiet_data(folder, model, site, km_hours):
    """Kept as levels, so only the first stage is scored on it. The second can only take nuisances away."""
    for seed in range(100, 100 + round(km_hours * 3.6e6 / LENGTH_M / QUIET_S)):
        if not is_stored(path := folder / str(seed)):
            options = {"duration_s": QUIET_S, "threats": 0, "weather": seed % 2 == 0}
            store_scene(plan_scene(1000 * site + seed, site_seed=site, **SITE, **options), model.features, path)
        yield stored_scene(path, model, folder)


def show(title, scores):
    print(f"  {title}: " + "; ".join(f"{name.lower()} {text}" for name, text in describe(scores.summary())), flush=True)


def simulated_site(folder, site, quiet_km_hours, options):
    folder.mkdir(parents=True, exist_ok=True)
    for name, seed, duration_s, count in (("labelled", 1, 180, 12), ("unlabelled", 2, 540, 12)):
        if not (folder / name).exists():
            write_scene(
                plan_scene(1000 * site + seed, site_seed=site, duration_s=duration_s, threats=count, **SITE),
                folder / name,
            )
    start = time.perf_counter()
    trained = daswatch.train(
        [folder / "labelled", folder / "unlabelled"], folder / "labelled" / "labels.csv", folder / "model", **options
    )
    print(
        f"Site {site}: trained in {time.perf_counter() - start:.0f} s; evidence {trained.threat_thresholds.evidence:g}",
        trained.advice,
    )
    scenes = [
        plan_scene(1000 * site + seed, site_seed=site, duration_s=360, threats=20, **SITE) for seed in range(10, 14)
    ]
    staged = [(list(scene.blocks()), scene.labels) for scene in scenes]
    quiet = list(quiet_data(folder, trained, site, quiet_km_hours))
    for name, model in (("bundled", daswatch.load_model()), ("trained", trained)):
        scores = [score_events(daswatch.detect(blocks, model), labels, THREATS, 0) for blocks, labels in staged]
        show(name, replace(assess(model, quiet, ()).events, outcomes=sum(scores, EventScores()).outcomes))
        print(f"    crossings of 4 s at 20 dB: {crossings_found(model, site)}", flush=True)


def crossings_found(model, site):
    """Of crossings of 4 s at 20 dB, on the site's other days."""
    scores = EventScores()
    for seed in range(20, 25):
        day = plan_scene(1000 * site + seed, site_seed=site, duration_s=120, threats=0, **SITE)
        staged = plan_threats(np.random.default_rng(seed), day.layout, 120, 12, (20, 20), (4, 4), ["crossing"])
        scene = Scene(day.site, day.seed, 120, staged, over_background=True)
        scores += score_events(daswatch.detect(list(scene.blocks()), model), scene.labels, THREATS, 0)
    return f"{scores.found} of {len(scores.outcomes)}"


def street(folder, options):
    """Train on the four real passes. There are no others to test on, so this shows only that nothing is lost."""
    trained = daswatch.train(SAMPLES / "street", SAMPLES / "street-walkers.csv", folder / "model", **STREET, **options)
    for name, model in (("bundled", daswatch.load_model()), ("trained on its four passes", trained)):
        print(f"The street, {name}, at evidence {model.threat_thresholds.evidence:g}")
        show_passes(daswatch.detect(SAMPLES / "street", model, **STREET))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="keeps the simulated levels, 130 MB a km-hour")
    parser.add_argument("--sites", type=int, nargs="*", default=[41])
    parser.add_argument("--quiet-km-hours", type=float, default=10)
    parser.add_argument("--street", action="store_true", help="also run on the real street")
    arguments = parser.parse_args()
    warnings.simplefilter("error", daswatch.DaswatchWarning)
    for seed in arguments.sites:
        simulated_site(arguments.work / f"site-{seed}", seed, arguments.quiet_km_hours, {})
    if arguments.street:
        street(arguments.work / "street", {})

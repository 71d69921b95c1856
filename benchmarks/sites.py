"""Learning a site from three labelled minutes, beside the bundled model. Simulated, but for the street's background.

python benchmarks/sites.py WORK_FOLDER [--sites SEED...] [--quiet-km-hours N]
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import SAMPLES

import daswatch
from daswatch.batch.simulate import write_scene
from daswatch.io.formats.prodml import write_prodml
from daswatch.simulation.plan import plan_scene
from daswatch.simulation.scene import add_threats, plan_threats
from daswatch.training.assess import assess
from daswatch.training.event_scores import EventScores, describe, score_events
from daswatch.training.examples import is_stored, store_scene, stored_scene
from daswatch.types import THREATS, Label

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


def street(folder, options):
    """Train on the first half with threats added and labelled; test on the second, with others added and without."""
    folder.mkdir(parents=True, exist_ok=True)
    block = daswatch.read(SAMPLES / "street", rate_hz=625, spacing_m=5.1065)
    first, second = block.cut(0, 187_500), block.cut(187_500)

    def staged(half, seed, count):
        plan = plan_threats(np.random.default_rng(seed), half.layout, 300, count, (16, 16), (25, 35))
        return add_threats(half, plan, seed), [threat.as_label(half.start, 300) for threat in plan]

    recording, labels = staged(first, 300, 8)
    write_prodml(folder / "first.h5", recording, 10)
    daswatch.write_table(folder / "labels.csv", [*labels, Label("background", first.start, first.end, 130, 130, 300)])
    trained = daswatch.train(folder / "first.h5", folder / "labels.csv", folder / "model", **options)
    print(f"The street: {len(labels)} labelled threats; evidence {trained.threat_thresholds.evidence:g}")
    tests = [staged(second, seed, 4) for seed in range(301, 316)]
    for name, model in (("bundled", None), ("trained", trained)):
        scores = sum(
            (score_events(daswatch.detect(half, model), labels, THREATS, 0) for half, labels in tests), EventScores()
        )
        show(name, scores)
        false = [event.label for event in daswatch.detect(second, model) if event.label in THREATS]
        print(
            f"    false events with threats added: {[event.label for event in scores.nuisances]}; without: {false}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="keeps the simulated levels, 110 MB a km-hour")
    parser.add_argument("--sites", type=int, nargs="*", default=[41])
    parser.add_argument("--quiet-km-hours", type=float, default=10)
    parser.add_argument("--street", action="store_true", help="also run on the real street")
    arguments = parser.parse_args()
    warnings.simplefilter("error", daswatch.DaswatchWarning)
    for seed in arguments.sites:
        simulated_site(arguments.work / f"site-{seed}", seed, arguments.quiet_km_hours, {})
    if arguments.street:
        street(arguments.work / "street", {})

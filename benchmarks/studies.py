"""The first paper's studies, as calls of `daswatch.compare` on a simulated site. It resumes if it is stopped.

python benchmarks/studies.py WORK_FOLDER [--studies unlabelled shares alpha recipes] [--site 1] [--seeds N]

The task is the paper's: footsteps against the rest. Site 0 was used to choose the learning rate.
"""

import argparse
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np

import daswatch
from daswatch.batch.simulate import write_scene
from daswatch.reports.comparison import HEADS, table
from daswatch.simulation.scene import START, Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import plan_threats
from daswatch.types import Layout

LAYOUT = Layout(200, 3.2, 320)
RECORDINGS = 12
DURATION_S = 400
THREATS = 16  # in each recording
ACTIVITIES = ("walking",) * 5 + ("running", "digging", "hammering")
STRENGTH_DB = (8, 22)
HARD_SITE = 600_000  # most roads and noise floors make the task too easy to tell methods apart

PAPER = {"preset": "paper", "recipe": "paper", "steps": 250, "learning_rate": 0.015}
STUDIES = {
    # A batch of 100 holds 2 labelled windows. The control has the same batches, and no reconstruction.
    "unlabelled": {
        "seeds": 5,
        "share": 0.02,
        "variants": {
            "supervised, batch 2": PAPER | {"method": "supervised", "batch": 2},
            "supervised, batch 16": PAPER | {"method": "supervised", "batch": 16},
            "control": PAPER | {"batch": 100, "alpha": 1},
            "sslae": PAPER | {"batch": 100},
        },
    },
    "shares": PAPER | {"method": ["supervised", "sslae", "frozen"], "share": [0.02, 0.05, 0.1, 0.2, 0.5, 1]},
    "alpha": PAPER | {"share": 0.1, "alpha": [1, 0.9, 0.5, 0.2, 0.02]},
    "recipes": {
        "share": 0.02,
        "variants": {
            "the paper's": PAPER,
            "the default": {"start_from": ["scratch", "bundled"], "method": ["supervised", "sslae"], "steps": 300},
        },
    },
}


def simulate(folder, site):
    """Recordings of one road on several days, each with other soil, and the labels of them all."""
    for day in range(RECORDINGS):
        if not (folder / str(day)).exists():
            seed = RECORDINGS * site + day
            rng = np.random.default_rng(seed)
            staged = plan_threats(rng, LAYOUT, DURATION_S, THREATS, STRENGTH_DB, activities=ACTIVITIES)
            ground = Site.draw(HARD_SITE + seed, LAYOUT).ground
            place = replace(Site.draw(HARD_SITE, LAYOUT, headway_s=40), ground=ground)
            write_scene(Scene(place, seed, DURATION_S, staged, start=START + timedelta(day)), folder / str(day))
    tables = [(folder / str(day) / "labels.csv").read_text().splitlines() for day in range(RECORDINGS)]
    (folder / "labels.csv").write_text("\n".join([tables[0][0], *(row for rows in tables for row in rows[1:])]))
    return folder / "labels.csv"


def print_table(comparison):
    for row in (HEADS, ["---"] * len(HEADS), *table(comparison)):
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=["unlabelled"])
    parser.add_argument("--site", type=int, default=1)
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    recordings = arguments.work / f"site-{arguments.site}"
    labels = simulate(recordings, arguments.site)
    for name in arguments.studies:
        settings = STUDIES[name] | ({"seeds": arguments.seeds} if arguments.seeds else {})
        comparison = daswatch.compare(
            recordings, arguments.work / name, labels, only=["footsteps"], folds=2, **settings
        )
        print(f"\n{name}: {comparison}\n")
        print_table(comparison)
        if name == "unlabelled":
            *_, control, sslae = comparison.results
            for measure in ("accuracy", "auc"):
                gain = sslae.estimate(measure) - control.estimate(measure)
                print(f"sslae over the control, {measure}: {gain.mean:+.3f} ± {gain.half_interval:.3f}")

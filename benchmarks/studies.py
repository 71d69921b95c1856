"""The first paper's studies, as calls of `daswatch.compare` on a simulated site. It resumes if it is stopped.

python benchmarks/studies.py WORK_FOLDER [--site 1] [--seeds 6]

Site 0 was used to choose the learning rates.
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
RECORDINGS = 8
DURATION_S = 400
THREATS = 16  # in each recording
ACTIVITIES = ("walking",) * 5 + ("running", "digging", "hammering")
STRENGTH_DB = (8, 22)
HARD_SITE = 600_000  # most roads and noise floors make the task too easy to tell methods apart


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

"""Whether noise can hide a dig with no word, and what the monitor pays for knowing how well it hears.

python benchmarks/deafness.py
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import FIRST_SEED
from common import busy_fibre, machine

import daswatch
from daswatch.batch.simulate import write_scene
from daswatch.cover import noise
from daswatch.cover.check import FibreCheck
from daswatch.cover.hearing import KEPT_LOOKS, Hearing
from daswatch.cover.probe import LOOK_S, TICK_S
from daswatch.engine.examiner import Examiner
from daswatch.io.ticks import in_ticks
from daswatch.simulation.nuisances import Hum
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.site import file
from daswatch.site.rules import Rules
from daswatch.types import Layout

SITES = 24
PLACE_M = 150


def alarms_of(length_m, has_generator):
    """For each site, those at the dig's place, through `detect --site`. Each site is a fibre of its own."""
    with tempfile.TemporaryDirectory() as work:
        fibres = ""
        for k in range(SITES):
            seed = FIRST_SEED + 41_000 + k
            rng = np.random.default_rng(seed)
            site = Site.draw(seed, Layout(200, 6, length_m // 6))
            hum = Hum.draw(rng, site.ground, PLACE_M - 5, PLACE_M + 5)
            level_db = rng.uniform(25, 50) if has_generator else -99
            generator = replace(hum, switched=False, offset_m=3, level_db=level_db)
            scene = Scene(replace(site, hums=(generator,)), seed, 230, [Threat("digging", 190, 225, PLACE_M, 20)])
            write_scene(scene, Path(work, "day", str(k)))
            fibres += f'[[fibres]]\nname = "{k}"\nsource = {{ replay = "day/{k}" }}\n'
        Path(work, "site.toml").write_text(fibres)
        command = [sys.executable, "-m", "daswatch", "detect", "day", "--site", "site.toml", "--out", "alarms.jsonl"]
        subprocess.run(command, cwd=work, check=True, capture_output=True)
        alarms = list(map(json.loads, Path(work, "alarms.jsonl").read_text().splitlines()))
    placed = [one for one in alarms if one["position_m"] is not None]
    here = [one for one in placed if one["position_m"] - 30 <= PLACE_M <= one["end_position_m"] + 30]
    return [[one for one in here if one["fibre"] == str(k)] for k in range(SITES)]


def outcome_of(alarms):
    if any(one["events"] and one["end"] > "2026-03-14T09:03:15" for one in alarms):
        return "found"
    return "missed under a fault" if any(one["class"] == "deaf_stretch" for one in alarms) else "missed with no word"


def beside_a_generator(length_m):
    """A dig 20 dB over the noise floor, among traffic and weather, with and without a generator of 25 to 50 dB."""
    outcomes = Counter(zip(*(map(outcome_of, alarms_of(length_m, has_one)) for has_one in (False, True)), strict=True))
    for (without, beside), count in sorted(outcomes.items()):
        print(f"{length_m} m: {without} without the generator, and {beside} with it, on {count} of {SITES}", flush=True)


def cost(length_m):
    """The estimate, as a share of all the examining. Spot tests hold themselves to 3% of it."""
    block = daswatch.Block(busy_fibre(length_m, 20), rate_hz=1000, spacing_m=1.6)
    model = daswatch.load_model()
    site = file.Site.of_no_file()
    ticks = list(in_ticks([block], TICK_S))
    for _ in range(2):  # the first round compiles the kernels
        examiner = Examiner(0, FibreCheck(block.layout), model, Rules(site, site.fibres[0], model.names, model.threats))
        started = time.process_time()
        for tick in ticks:
            examiner.examine(tick)
        examining = (time.process_time() - started) / block.duration_s
    hearing = Hearing(block.layout)
    for k in range(2 * KEPT_LOOKS):
        if k == KEPT_LOOKS:
            started = time.process_time()
        hearing.push(noise.noise_db(ticks[k % len(ticks)]), np.ones(block.layout.channels, bool), k * LOOK_S)
    estimating = (time.process_time() - started) / (KEPT_LOOKS * LOOK_S)
    print(f"{length_m / 1000:g} km: the estimate takes {estimating / examining:.1%} of the CPU time", flush=True)


if __name__ == "__main__":
    print(machine())
    cost(2000)
    cost(20_000)
    beside_a_generator(300)
    beside_a_generator(900)

"""Make the bundled model from simulated data alone. It resumes if it is stopped.

python scripts/train_bundled.py WORK_FOLDER [--out MODEL] [--device cuda] [--start MODEL] [--parts PART...]
"""

import argparse
import multiprocessing
import os
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from daswatch.datasets.clips import Clip
from daswatch.features.grid import DEFAULT_FEATURES
from daswatch.files import replacing
from daswatch.models.dense import DenseSSLAE
from daswatch.models.model import (
    BUNDLED,
    STANDARD_CLASSES,
    Advice,
    Model,
    StrikeRule,
    Thresholds,
    count_outputs,
    load_model,
)
from daswatch.simulation.corpus import (
    alike_scene,
    articulated_scene,
    hard_scene,
    misleading_scene,
    railway_scene,
    slow_scene,
    street_scene,
    trial_scene,
    varied_scene,
)
from daswatch.training.data.crops import Cropper, collate, distort, overlay
from daswatch.training.data.examples import is_stored, store_scene, stored_scene
from daswatch.training.fitting.loop import Loop, Schedule
from daswatch.training.fitting.objective import joint_loss, with_any_threat
from daswatch.training.fitting.second_stage import SPEC, candidates, fit_second
from daswatch.training.scoring.first_stage import assess

SEED = 0
# Each kind of scene, with its seeds.
SCENES = {
    varied_scene: range(7000),
    street_scene: range(200_000, 201_800),
    hard_scene: range(300_000, 301_000),
    slow_scene: range(310_000, 310_600),
    railway_scene: range(320_000, 320_450),
    articulated_scene: range(330_000, 330_450),
    alike_scene: range(340_000, 341_500),
    misleading_scene: range(350_000, 350_300),
    long_scene: range(360_000, 360_300),
    trial_scene: range(370_000, 370_300),
}
# Two runs, each of which ends at a learning rate of 0.
# From each step that is listed, the kinds have those shares of the crops.
RUNS = {
    "first": Run(
        Schedule(75_000, 0.004, checks=75),
        batch=2,
        shares_from={0: {varied_scene: 1}, 44_000: {varied_scene: 0.5, street_scene: 0.3, hard_scene: 0.2}},
    ),
    "all_kinds": Run(Schedule(105_000, 0.0025, checks=105), batch=2, shares_from={0: ALL_KINDS}),
    "nuisances": Run(
        Schedule(20_000, 0.0012, checks=20), batch=2, shares_from={0: ALL_KINDS | NUISANCES}, most_scenes=300
    ),
}
VALIDATION_SEEDS = range(500_000, 500_100)
THRESHOLDS = Thresholds(score=0.6, evidence=8, hold=0.4)
BATCH = 2
OUTPUTS = (104, 48)  # steps and cells of a crop: most of a scene
OVERLAID = 0.15
ALPHA = 0.95
RECONSTRUCT_EVERY = 8  # steps; the decoder adds a fifth to a step's time, and needs far less training
SECOND_SCENES = {
    varied_scene: range(100_000, 101_200),
    misleading_scene: range(110_000, 110_700),
    alike_scene: range(120_000, 120_400),
}
SECOND_SCHEDULE = Schedule(7000, 0.005)
# Chosen on 700 trial scenes from seed 510,000. Waiting longer or doubting more costs a missed threat for each nuisance.
ADVICE = Advice(on=True, weight=0.7, reject=1, clear=0.94, doubt=0.35, suspect=0.5, beams=True)


def store(job):
    make, seed, folder = job
    if not is_stored(path := folder / str(seed)):
        store_scene(make(seed), DEFAULT_FEATURES, path)
    return path


def in_parallel(function, jobs):
    os.environ["NUMBA_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # for the workers, which have a core each
    with multiprocessing.get_context("spawn").Pool() as pool:
        return pool.map(function, jobs, chunksize=8)


def simulate(model, make, seeds, folder):
    return [stored_scene(path, model, folder) for path in in_parallel(store, [(make, seed, folder) for seed in seeds])]


def fit(model, corpora, schedule, shares_from, checkpoint):
    cropper = Cropper(model.network, len(model.taught), OUTPUTS)

    def crop_of(rng, step):
        shares = shares_from[max(first for first in shares_from if first <= step)]
        examples = corpora[rng.choice(len(shares), p=shares) if len(shares) > 1 else 0]
        return cropper.anywhere(rng, examples[rng.integers(len(examples))], augment=True)

    def draw(rng, step):
        crop = overlay(crop_of(rng, step), crop_of(rng, step)) if rng.random() < OVERLAID else crop_of(rng, step)
        return distort(rng, crop, model.features.floor_db)

    def loss_of(rng, step):
        levels, targets = collate([draw(rng, step) for _ in range(BATCH)])
        alpha = 1 if step % RECONSTRUCT_EVERY else ALPHA
        with torch.autocast("cpu", torch.bfloat16):  # 1.6 times as fast, on a CPU that has it
            return joint_loss(model, levels, with_any_threat(targets, model), alpha)

    return Loop(model.network, schedule, SEED, checkpoint).run(loss_of)


def store_candidates(job):
    model, make, seed, folder = job
    if not (path := folder / f"{seed}.npz").exists():
        scene = make(seed)
        clips = candidates(model, scene.blocks(), [scene.background, *scene.labels])
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **{f"{k} {clip.label}": clip.traces for k, clip in enumerate(clips)})
    return path


def first_stage(work):
    network = DenseSSLAE(DEFAULT_FEATURES.band_planes, count_outputs(STANDARD_CLASSES, StrikeRule()))
    model = Model(network, DEFAULT_FEATURES, STANDARD_CLASSES, THRESHOLDS, strikes=StrikeRule())
    corpora = [simulate(model, make, seeds, work) for make, seeds in SCENES.items()]
    for name, (schedule, shares_from) in RUNS.items():
        fit(model, corpora, schedule, shares_from, work / f"{name}.safetensors")
    curve = assess(model, simulate(model, trial_scene, VALIDATION_SEEDS, work)).curve
    for evidence, scores in curve.items():
        print(evidence, scores.summary())
    trained_on = {
        "summary": "Trained on simulated data alone.",
        "script": "scripts/train_bundled.py",
        "seed": SEED,
        "scenes": sum(map(len, corpora)),
        "schedules": [asdict(schedule) for schedule, _ in RUNS.values()],
    }
    scores = {
        "on": f"{len(VALIDATION_SEEDS)} simulated sites held out for validation",
        "events": curve[model.threat_thresholds.evidence].summary(),
    }
    return replace(model, trained_on=trained_on, scores=scores)


def with_second_stage(model, work):
    model = replace(model, second=None, advice=ADVICE)
    jobs = [(model, make, seed, work) for make, seeds in SECOND_SCENES.items() for seed in seeds]
    clips = [
        Clip("", name.split()[1], "", traces, SPEC.rate_hz)
        for path in in_parallel(store_candidates, jobs)
        for name, traces in np.load(path).items()
    ]
    return replace(model, second=fit_second(model, clips, SECOND_SCHEDULE, SEED, None, work / "second.safetensors"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for about 10 GB of simulated levels")
    parser.add_argument("--out", type=Path, default=BUNDLED)
    parser.add_argument("--first-stage", type=Path, help="keep that of this model, and train only the second")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(SEED)
    torch.set_num_threads(1)  # sums, and so weights, depend on the number of threads
    model = load_model(arguments.first_stage) if arguments.first_stage else first_stage(arguments.work)
    with_second_stage(model, arguments.work).save(arguments.out)


if __name__ == "__main__":
    main()

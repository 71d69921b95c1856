"""Make the bundled model from simulated data alone. It resumes if it is stopped.

python scripts/train_bundled.py WORK_FOLDER
"""

import argparse
import multiprocessing
import os
from dataclasses import asdict, replace
from pathlib import Path

import torch

from daswatch.features.grid import FeatureSpec
from daswatch.models.dense import DenseSSLAE
from daswatch.models.model import BUNDLED, STANDARD_CLASSES, Advice, Model, count_outputs
from daswatch.simulation.corpus import trial_scene, varied_scene
from daswatch.training.assess import assess
from daswatch.training.crops import Cropper, collate, distort, overlay
from daswatch.training.examples import is_stored, store_scene, stored_scene
from daswatch.training.loop import Loop, Schedule
from daswatch.training.objective import joint_loss, with_any_threat
from daswatch.training.second_stage import candidates, fit_second

SEED = 0
SCENES = 6000
VALIDATION_SEEDS = range(500_000, 500_200)
SCHEDULE = Schedule(steps=24_000, learning_rate=0.008, checks=48)
SECOND_SEEDS, SECOND_SCHEDULE = range(100_000, 109_000), Schedule(16_000, 0.005)
EVIDENCE = 8.0  # with more, a clear dig takes over 8 s to alarm; with less, faulty splices alarm more often
BATCH, OUTPUTS, OVERLAID, ALPHA = 2, (104, 48), 0.25, 0.95


def store(job):
    make, seed, folder = job
    if not is_stored(path := folder / str(seed)):
        store_scene(make(seed), FeatureSpec(), path)
    return path


def simulate(make, seeds, folder):
    os.environ["NUMBA_NUM_THREADS"] = "1"  # for the workers, which have a core each
    with multiprocessing.get_context("spawn").Pool() as pool:
        return pool.map(store, [(make, seed, folder) for seed in seeds], chunksize=8)


def fit(model, examples, checkpoint):
    cropper = Cropper(model.network, len(model.classes), OUTPUTS)

    def draw(rng):
        crop = cropper.anywhere(rng, examples[rng.integers(len(examples))], augment=True)
        if rng.random() < OVERLAID:
            crop = overlay(crop, cropper.anywhere(rng, examples[rng.integers(len(examples))], augment=True))
        return distort(rng, crop)

    def loss_of(rng, step):
        levels, targets = collate([draw(rng) for _ in range(BATCH)])
        return joint_loss(model, levels, with_any_threat(targets, model), ALPHA)

    return Loop(model.network, SCHEDULE, SEED, checkpoint).run(loss_of)


def heard(job):
    model, scene = job[0], varied_scene(job[1])
    return candidates(model, scene.blocks(), [scene.background, *scene.labels])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for about 5 GB of simulated levels")
    work = parser.parse_args().work
    work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(SEED)
    torch.set_num_threads(1)  # sums, and so weights, depend on the number of threads
    features = FeatureSpec()
    model = Model(DenseSSLAE(len(features.bands_hz), count_outputs(STANDARD_CLASSES)), features, STANDARD_CLASSES)
    examples = [stored_scene(path, model, work) for path in simulate(varied_scene, range(SCENES), work)]
    validation = [stored_scene(path, model, work) for path in simulate(trial_scene, VALIDATION_SEEDS, work)]
    fit(model, examples, work / "checkpoint.safetensors")
    curve = assess(model, validation).curve
    for evidence, scores in curve.items():
        print(evidence, scores.summary())
    with multiprocessing.get_context("spawn").Pool() as pool:
        clips = [clip for part in pool.map(heard, [(model, seed) for seed in SECOND_SEEDS], 50) for clip in part]
    model = replace(model, second=fit_second(model, clips, SECOND_SCHEDULE, SEED, None, work / "second.safetensors"))
    trained_on = {
        "summary": "Trained on simulated data alone.",
        "script": "scripts/train_bundled.py",
        "seed": SEED,
        "scenes": SCENES,
        "schedule": asdict(SCHEDULE),
    }
    scores = {
        "on": f"{len(VALIDATION_SEEDS)} simulated sites held out for validation",
        "events": curve[EVIDENCE].summary(),
    }
    thresholds = replace(model.threat_thresholds, evidence=EVIDENCE)
    model = replace(model, threat_thresholds=thresholds, advice=Advice(on=True))
    replace(model, trained_on=trained_on, scores=scores).save(BUNDLED)


if __name__ == "__main__":
    main()

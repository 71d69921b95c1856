"""Make the bundled model from simulated data alone. It resumes if it is stopped.

python scripts/train_bundled.py WORK_FOLDER [--out MODEL] [--device cuda] [--start MODEL] [--parts PART...]
"""

import argparse
import multiprocessing
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from daswatch.datasets.clips import Clip
from daswatch.features.grid import DEFAULT_FEATURES
from daswatch.files import replacing
from daswatch.models.dense import DenseSSLAE
from daswatch.models.devices import choose_device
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
}


@dataclass(frozen=True)
class Run:
    """A run ends at a learning rate of 0. From each step in `shares_from`, the kinds have those shares of the crops."""

    schedule: Schedule
    batch: int
    shares_from: dict


ALL_KINDS = {
    varied_scene: 0.27,
    street_scene: 0.28,
    hard_scene: 0.11,
    slow_scene: 0.09,
    railway_scene: 0.04,
    articulated_scene: 0.05,
    alike_scene: 0.16,
}
RUNS = {
    "first": Run(
        Schedule(75_000, 0.004, checks=75),
        batch=2,
        shares_from={0: {varied_scene: 1}, 44_000: {varied_scene: 0.5, street_scene: 0.3, hard_scene: 0.2}},
    ),
    "all_kinds": Run(Schedule(105_000, 0.0025, checks=105), batch=2, shares_from={0: ALL_KINDS}),
}
SECOND = "second"
VALIDATION_SEEDS = range(500_000, 500_100)
THRESHOLDS = Thresholds(score=0.6, evidence=8, hold=0.4)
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
    model, make, seed, folder = job
    if not is_stored(path := folder / str(seed)):
        store_scene(make(seed), DEFAULT_FEATURES, path)
    return stored_scene(path, model, folder)


def in_parallel(function, jobs):
    os.environ["NUMBA_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # for the workers, which have a core each
    with multiprocessing.get_context("spawn").Pool() as pool:
        return pool.map(function, jobs, chunksize=8)


def simulate(model, make, seeds, folder):
    return in_parallel(store, [(model, make, seed, folder) for seed in seeds])


def corpora_of(model, run, work):
    """The examples of each kind that `run` draws from."""
    kinds = {kind for shares in run.shares_from.values() for kind in shares}
    return {make: simulate(model, make, SCENES[make], work) for make in kinds}


class Batches(torch.utils.data.Dataset):
    """The batch of each step, which depends only on the seed and the step's number."""

    def __init__(self, model, run, corpora):
        self.run = run
        self.corpora = corpora
        self.floor_db = model.features.floor_db
        self.cropper = Cropper(model.network, len(model.taught), OUTPUTS)

    def crop(self, rng, step):
        shares = self.run.shares_from[max(first for first in self.run.shares_from if first <= step)]
        weights = np.array(list(shares.values()))
        examples = self.corpora[list(shares)[rng.choice(len(shares), p=weights / weights.sum())]]
        return self.cropper.anywhere(rng, examples[rng.integers(len(examples))], augment=True)

    def draw(self, rng, step):
        crop = self.crop(rng, step)
        if rng.random() < OVERLAID:
            crop = overlay(crop, self.crop(rng, step))
        return distort(rng, crop, self.floor_db)

    def __getitem__(self, step):
        rng = np.random.default_rng([SEED, step])
        levels, targets = collate([self.draw(rng, step) for _ in range(self.run.batch)])
        return levels.half(), targets  # as precise as the stored levels, and half the bytes to pass between processes


def fit(model, run, corpora, device, checkpoint):
    on_gpu = device.type == "cuda"
    batches = None

    def loss_of(rng, step):
        nonlocal batches
        if batches is None:  # only now is it known which step the run resumes from
            loader = torch.utils.data.DataLoader(
                Batches(model, run, corpora),
                batch_size=None,
                sampler=range(step, run.schedule.steps),
                num_workers=os.cpu_count() - 1 if on_gpu else 0,
                pin_memory=on_gpu,
            )
            batches = iter(loader)
        levels, targets = (one.to(device, non_blocking=True).float() for one in next(batches))
        alpha = 1 if step % RECONSTRUCT_EVERY else ALPHA
        # bfloat16 is 1.6 times as fast on a CPU that has it, and far slower on others.
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu.get_capabilities().get("avx512_bf16", False)):
            return joint_loss(model, levels, with_any_threat(targets, model), alpha)

    history = Loop(model.network.to(device), run.schedule, SEED, checkpoint).run(loss_of)
    model.network.cpu()
    return history


def store_candidates(job):
    model, make, seed, folder = job
    if not (path := folder / f"{seed}.npz").exists():
        scene = make(seed)
        clips = candidates(model, scene.blocks(), [scene.background, *scene.labels])
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **{f"{k} {clip.label}": clip.traces for k, clip in enumerate(clips)})
    return path


def untrained():
    network = DenseSSLAE(DEFAULT_FEATURES.band_planes, count_outputs(STANDARD_CLASSES, StrikeRule()))
    return Model(network, DEFAULT_FEATURES, STANDARD_CLASSES, THRESHOLDS, strikes=StrikeRule())


def with_first_stage(model, names, device, work):
    for name in names:
        corpora = corpora_of(model, RUNS[name], work)
        print(name, fit(model, RUNS[name], corpora, device, work / f"{name}.safetensors").loss, flush=True)
    curve = assess(model, simulate(model, trial_scene, VALIDATION_SEEDS, work)).curve
    for evidence, scores in curve.items():
        print(evidence, scores.summary())
    trained_on = {
        "summary": "Trained on simulated data alone.",
        "script": "scripts/train_bundled.py",
        "seed": SEED,
        "scenes": sum(map(len, SCENES.values())),
        "schedules": [asdict(run.schedule) | {"batch": run.batch} for run in RUNS.values()],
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
    parser.add_argument("work", type=Path, help="a folder for about 15 GB of simulated levels")
    parser.add_argument("--out", type=Path, default=BUNDLED)
    parser.add_argument("--start", type=Path, help="a model that has had the parts which are left out")
    parser.add_argument("--parts", nargs="+", choices=[*RUNS, SECOND], default=[*RUNS, SECOND])
    parser.add_argument("--device", default="cpu", help="for the first stage")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(SEED)
    torch.set_num_threads(1)  # sums, and so weights, depend on the number of threads
    model = load_model(arguments.start) if arguments.start else untrained()
    if names := [name for name in RUNS if name in arguments.parts]:
        model = with_first_stage(model, names, choose_device(arguments.device), arguments.work)
    if SECOND in arguments.parts:
        model = with_second_stage(model, arguments.work)
    model.save(arguments.out)


if __name__ == "__main__":
    main()

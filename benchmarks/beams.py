"""What steering the array, and then denoising its beam, add to naming a candidate. All data is simulated.

The compact GRT is trained alike on each kind of trace, from the same located snippets, and tested on other sites.

python benchmarks/beams.py [SITES]
"""

import sys
from unittest import mock

import numpy as np
import torch
from accuracy import FIRST_SEED

import daswatch
from daswatch.detection.second_stage.analyst import Heard
from daswatch.models.clip_model import ClipModel
from daswatch.signal import denoise
from daswatch.simulation.corpus import alike_scene
from daswatch.training.clips.augmentation import SLIGHT
from daswatch.training.clips.training import train_network
from daswatch.training.fitting.loop import Schedule
from daswatch.training.fitting.second_stage import BATCH, SPEC, candidates

SCHEDULE = Schedule(600, 0.005)
TESTED_SHARE = 0.3
# Each takes a snippet's beam and its liveliest channel, [2, time].
TRACES = {
    "The liveliest channel": lambda pair: pair[1:],
    "The beam": lambda pair: pair[:1],
    "The beam, denoised by vmd-swttv": lambda pair: denoise(pair[:1], "vmd-swttv"),
}


def beam_and_channel(heard, _):
    return np.zeros((0, 0)) if heard.beam is None else np.vstack([heard.beam, heard.channels[0]])


def located_clips(seeds):
    model = daswatch.load_model()
    with mock.patch.object(Heard, "traces", beam_and_channel):
        scenes = map(alike_scene, seeds)
        clips = [clip for one in scenes for clip in candidates(model, one.blocks(), [one.background, *one.labels])]
    return [clip for clip in clips if clip.traces.size]


def main(sites=400):
    seeds = range(FIRST_SEED + 40_000, FIRST_SEED + 40_000 + sites)
    tested = round(TESTED_SHARE * sites)
    train = located_clips(seeds[tested:])
    test = located_clips(seeds[:tested])
    classes = tuple(sorted({clip.label for clip in train} - {"footsteps"}))  # a walker is hardly ever located
    test = [clip for clip in test if clip.label in classes]
    print(f"{len(train)} snippets to train on and {len(test)} to test, of {', '.join(classes)}", flush=True)
    for name, trace_of in TRACES.items():
        by_class = [[trace_of(clip.traces) for clip in train if clip.label == label] for label in classes]
        traces = [trace_of(clip.traces) for clip in test]
        errors = []
        for seed in range(2):
            torch.manual_seed(seed)
            model = ClipModel(SPEC.network(len(classes)), SPEC, classes)
            train_network(model, by_class, SCHEDULE, BATCH, seed, None, None, None, lambda _: None, SLIGHT)
            named = np.array(classes)[model.judge(traces)[0].argmax(axis=1)]
            errors.append(f"{np.mean(named != [clip.label for clip in test]):.1%}")
        print(f"{name}: {' and '.join(errors)} wrong, with two seeds", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""The second paper's comparison of networks, and an ablation: train on one simulated site, and test on another.

python benchmarks/clips.py WORK_FOLDER [NAME...]
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from common import machine
from scipy import signal
from sklearn.ensemble import RandomForestClassifier
from torch.utils.flop_counter import FlopCounterMode

from daswatch.datasets.clips import Clip, strongest_channels
from daswatch.datasets.cutting import cut_blocks, plan_cuts
from daswatch.simulation.scene import Scene, plan_threats
from daswatch.simulation.site import Site
from daswatch.training.clip_training import ClipOptions, fit_clips, judge, score_clips
from daswatch.types import Layout

LAYOUT, PER_CLASS = Layout(1000, 8, 100), 200
RUNS = {
    "GRT, compact": ClipOptions(),
    **{name: ClipOptions(name) for name in ("cnn-dense", "dbn-lstm", "cdil-cbam", "cdil-bilstm-cbam", "grt-paper")},
    **{f"{branch} branch alone": ClipOptions(branches=(branch,)) for branch in ("sequence", "gasf", "recurrence")},
    **{f"{fusion} fusion": ClipOptions(fusion=fusion) for fusion in ("weighted", "sum")},
    "two blocks with feed-forward": ClipOptions(depth=2, feed_forward=True),
    "no BiLSTM": ClipOptions(bilstm=False),
    **{f"denoised by {method}": ClipOptions(denoiser=method) for method in ("vmd-swttv", "wiener")},
}


def site_clips(work, seed):
    """Threats of 10 to 25 dB in scenes without traffic, and vehicles in scenes without threats."""
    if not (path := work / f"site-{seed}.npz").exists():
        site, found = Site.draw(seed, LAYOUT, headway_s=12), {"hammering": [], "machinery": [], "vehicle": []}
        for k in range(100):
            wanted = [name for name, clips in found.items() if len(clips) < PER_CLASS]
            if not wanted:
                break
            names = [name for name in wanted if name != "vehicle"]
            staged = (
                plan_threats(np.random.default_rng([seed, k]), LAYOUT, 40, 6, lasting_s=(25, 30), labels=names)
                if names
                else []
            )
            scene = Scene(site, 100 * seed + k, 40, staged, traffic=not names, weather=False)
            for cut, samples in cut_blocks(
                scene.blocks(), plan_cuts(scene.labels, LAYOUT, 2.5, 8 if names else 3), 2.5
            ):
                found[cut.label.label].append(np.resize(strongest_channels(samples), (3, 2500)))
        np.savez(path, **{name: clips[:PER_CLASS] for name, clips in found.items()})
    return [
        Clip("", name, str(k), traces, 1000) for name, clips in np.load(path).items() for k, traces in enumerate(clips)
    ]


def forest(train, test):
    """Shares of energy in twelve bands, and how much each varies over the clip."""

    def features(clips):
        _, _, power = signal.spectrogram(np.array([clip.traces[0] for clip in clips]), 1000, nperseg=256, noverlap=192)
        bands = np.add.reduceat(power, [1, 2, 3, 5, 7, 10, 14, 20, 28, 40, 56, 80], axis=1)
        means = bands.mean(axis=2)
        return np.hstack([np.log(means / means.sum(axis=1, keepdims=True)), np.log(bands).std(axis=2)])

    trained = RandomForestClassifier(300, random_state=0).fit(features(train), [clip.label for clip in train])
    return trained.score(features(test), [clip.label for clip in test])


def measure(options, train, test):
    start = time.process_time()
    model, _ = fit_clips(train, [], options, torch.device("cpu"))
    train_s, trace, times = time.process_time() - start, test[0].traces[:1], []
    for _ in range(9):
        start = time.process_time()
        model.judge([trace])
        times.append(time.process_time() - start)
    torch.backends.mkldnn.enabled = False  # the counter cannot see into its recurrent layers
    with FlopCounterMode(display=False) as counter:
        model.network.embed(*model.spec.inputs(trace))
    torch.backends.mkldnn.enabled = True
    return {
        "accuracy": score_clips(model, test, judge(model, test)[0])["accuracy"],
        "parameters": sum(one.numel() for one in model.network.parameters()),
        "mega_madds": counter.get_total_flops() / 2e6,
        "verdict_ms": 1000 * float(np.median(times)),
        "train_s": train_s,
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    (work := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    train, test = site_clips(work, 41), site_clips(work, 42)
    print(
        machine(),
        "| Network | Accuracy | Parameters | M multiply-adds | Trace to verdict, ms | Training, s |",
        sep="\n",
    )
    print(f"|---|--:|--:|--:|--:|--:|\n| random forest | {forest(train, test):.1%} | | | | |")
    for name in sys.argv[2:] or RUNS:
        if not (path := work / f"{name}.json").exists():
            path.write_text(json.dumps(measure(RUNS[name], train, test)))
        row = "| {} | {accuracy:.1%} | {parameters:,} | {mega_madds:.1f} | {verdict_ms:.1f} | {train_s:.0f} |"
        print(row.format(name, **json.loads(path.read_text())), flush=True)

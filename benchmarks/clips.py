"""The second paper's comparison of networks, and an ablation: train on one simulated site, and test on three others.

python benchmarks/clips.py WORK_FOLDER [NAME...]

It trains on a GPU if there is one, and goes on where it was stopped.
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
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import frame_rms, plan_threats
from daswatch.training.clips.options import ClipOptions
from daswatch.training.clips.scores import judge, score_clips
from daswatch.training.clips.training import fit_clips
from daswatch.types import Layout

LAYOUT = Layout(1000, 8, 100)
PER_CLASS = 200
TRAINING_SITE = 41
TEST_SITES = (42, 45, 46)
MANY = "GRT, compact, with its clips from ten sites"
RUNS = {
    "GRT, compact": ClipOptions(),
    MANY: ClipOptions(),
    **{name: ClipOptions(name) for name in ("cnn-dense", "dbn-lstm", "cdil-cbam", "cdil-bilstm-cbam")},
    **{f"{branch} branch alone": ClipOptions(branches=(branch,)) for branch in ("sequence", "gasf", "recurrence")},
    **{f"{fusion} fusion": ClipOptions(fusion=fusion) for fusion in ("weighted", "sum")},
    "two blocks with feed-forward": ClipOptions(depth=2, feed_forward=True),
    "no BiLSTM": ClipOptions(bilstm=False),
    **{f"denoised by {method}": ClipOptions(denoiser=method) for method in ("vmd-swttv", "wiener")},
    "grt-paper": ClipOptions("grt-paper", steps=600),
    "grt-paper, by Table 7": ClipOptions("grt-paper"),
}


def site_clips(work, seed, count=PER_CLASS):
    """Threats in scenes without traffic, and vehicles in scenes without threats, each heard at 10 dB or more."""
    if not (path := work / f"site-{seed}.npz").exists():
        site, found = Site.draw(seed, LAYOUT, headway_s=12), {"hammering": [], "machinery": [], "vehicle": []}
        still = np.concatenate(
            [block.samples for block in Scene(site, seed, 40, traffic=False, weather=False).blocks()]
        )
        quiet = np.median(frame_rms(still.T, 1000), axis=1)
        for k in range(100):
            wanted = [name for name, clips in found.items() if len(clips) < count]
            if not wanted:
                break
            names = [{"machinery": "excavator"}.get(name, name) for name in wanted if name != "vehicle"]
            staged = (
                plan_threats(np.random.default_rng([seed, k]), LAYOUT, 40, 6, lasting_s=(25, 30), activities=names)
                if names
                else []
            )
            scene = Scene(site, 100 * seed + k, 40, staged, traffic=not names, weather=False)
            for cut, samples in cut_blocks(
                scene.blocks(), plan_cuts(scene.labels, LAYOUT, 2.5, 8 if names else 3), 2.5
            ):
                loud = np.percentile(frame_rms(samples.T, 1000), 95, axis=1) / quiet[cut.channels]
                if loud.max() >= 10 ** (10 / 20):
                    found[cut.label.label].append(np.resize(strongest_channels(samples), (3, 2500)))
        np.savez(path, **{name: clips[:: max(1, len(clips) // count)][:count] for name, clips in found.items()})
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


def shown(accuracies):
    return ", ".join(f"{100 * one:.1f}" for one in accuracies)


def measure(options, train, tests, checkpoint=None):
    """Train one network and score it. A resumed run scales the time of its own steps up to all of them."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    shares = []
    start = time.process_time()
    model, history = fit_clips(train, [], options, device, checkpoint, shares.append)
    train_s = (time.process_time() - start) * history.steps[-1] / len(shares) if shares else np.nan
    trace = train[0].traces[:1]
    times = []
    for _ in range(9):
        start = time.process_time()
        model.judge([trace])
        times.append(time.process_time() - start)
    torch.backends.mkldnn.enabled = False  # the counter cannot see into its recurrent layers
    with FlopCounterMode(display=False) as counter:
        model.network.embed(*model.spec.inputs(trace))
    torch.backends.mkldnn.enabled = True
    return {
        "accuracy": shown(score_clips(model, test, judge(model, test)[0])["accuracy"] for test in tests),
        "parameters": sum(one.numel() for one in model.network.parameters()),
        "mega_madds": counter.get_total_flops() / 2e6,
        "verdict_ms": 1000 * float(np.median(times)),
        "train_s": train_s,
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    (work := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    train = site_clips(work, TRAINING_SITE)
    tests = [site_clips(work, seed) for seed in TEST_SITES]
    print(
        machine(),
        "| Network | Accuracy on each test site, % | Parameters | M multiply-adds | Trace to verdict, "
        "ms | Training, s |",
        sep="\n",
    )
    print(f"|---|--:|--:|--:|--:|--:|\n| random forest | {shown(forest(train, test) for test in tests)} | | | | |")
    for name in sys.argv[2:] or RUNS:
        if not (path := work / f"{name}.json").exists():
            own = [clip for seed in range(50, 60) for clip in site_clips(work, seed, 20)] if name == MANY else train
            path.write_text(json.dumps(measure(RUNS[name], own, tests, work / f"{name}.safetensors")))
        row = "| {} | {accuracy} | {parameters:,} | {mega_madds:.1f} | {verdict_ms:.1f} | {train_s:.0f} |"
        print(row.format(name, **json.loads(path.read_text())), flush=True)

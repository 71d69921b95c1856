"""The detector beside the paper's way, in km of fibre kept up with in real time.

python benchmarks/detector.py [--headline]
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from common import busy_fibre, machine, run_python, seconds
from scipy import signal
from torch import nn

from daswatch import Block, Detector
from daswatch.io.formats.prodml import write_prodml
from daswatch.models.paper import PAPER_FEATURES, PaperSSLAE
from daswatch.types import EPOCH

WINDOWS_PER_KM_S = 1000 / 6.4 / 0.2
WARM_UP_S = 14
ROUNDS = 3  # of each side, of which the best counts


def paper_filters_km(samples, rate_hz=1000, spacing_m=1.6):
    """SciPy in float32, on all cores, in pieces that fit the cache."""
    bank = [
        signal.butter(4, band, "bandpass", fs=rate_hz, output="sos").astype(np.float32)
        for band in PAPER_FEATURES.bands_hz
    ]

    def levels(part):
        traces = np.ascontiguousarray(part.T, np.float32)
        return [
            np.log10(np.square(signal.sosfilt(sos, traces)).reshape(len(traces), 20, -1).mean(axis=2) + 1)
            for sos in bank
        ]

    parts = np.array_split(samples[:rate_hz], max(1, samples.shape[1] // 128), axis=1)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return samples.shape[1] * spacing_m / 1000 / seconds(lambda: list(pool.map(levels, parts)), 3)


def folded_paper_network():
    """The `paper` network as one would deploy it: each batch norm folded into its convolution, and pooling first."""
    network = PaperSSLAE(3, 1).eval()
    layers = []
    for layer in (*network.encoder, *network.classifier):
        if isinstance(layer, nn.BatchNorm2d):
            layers[-1] = nn.utils.fuse_conv_bn_eval(layers[-1], layer)
        elif isinstance(layer, nn.MaxPool2d):  # it commutes with the ReLU, which then has a quarter of the work
            layers[-1:] = [layer, nn.ReLU(inplace=True)]
        else:
            layers.append(layer)
    return nn.Sequential(*layers)


def paper_network_km():
    """On windows that are already cut, at its best batch size and memory layout."""
    network = folded_paper_network()
    best = (0, "")
    for layout in (torch.contiguous_format, torch.channels_last):
        network = network.to(memory_format=layout)
        for batch in (16, 32, 64, 128, 256, 512):
            windows = torch.rand(batch, 3, 96, 64).contiguous(memory_format=layout)
            with torch.inference_mode():
                taken = seconds(lambda n=network, w=windows: n(w), max(5, 1024 // batch))
            best = max(best, (batch / taken / WINDOWS_PER_KM_S, f"batch {batch}, {str(layout).removeprefix('torch.')}"))
    return best


def push_km(samples, rate_hz, spacing_m, block_s=1.0):
    """Steady state: the mean over every block after the warm-up, so that occasional work counts too."""
    detector, size, times, events = Detector(), round(block_s * rate_hz), [], 0
    for first in range(0, len(samples) - size + 1, size):
        start = time.perf_counter()
        events += len(
            detector.push(
                Block(samples[first : first + size], rate_hz, spacing_m, EPOCH + timedelta(seconds=first / rate_hz))
            )
        )
        if first >= WARM_UP_S * rate_hz:
            times.append(time.perf_counter() - start)
    return samples.shape[1] * spacing_m / 1000 * block_s / statistics.mean(times), events + len(detector.flush())


def first_stage_km(samples):
    """With no snippets, so nothing is located either."""
    with mock.patch("daswatch.detection.detector.LiveScheduler", lambda *_: None):
        return push_km(samples, 1000, 1.6)[0]


def file_km(samples):
    """`daswatch.detect` on a PRODML file in the page cache, in a new process; and the command as a whole."""
    code = """
import sys, time, daswatch
daswatch.detect(daswatch.Block(next(daswatch.read_blocks(sys.argv[1])).samples[:, :64].repeat(40, 0), 1000, 1.6))
start = time.perf_counter(); daswatch.detect(sys.argv[1]); print(time.perf_counter() - start)"""
    command = "import sys; from daswatch.cli import app; app(['detect', sys.argv[1]], standalone_mode=False)"
    with tempfile.TemporaryDirectory() as folder:
        write_prodml(path := Path(folder, "long.h5"), Block(samples, 1000, 1.6))
        _, _, printed = run_python(code, path)
        whole_s, peak_mb, _ = run_python(command, path)
    return samples.shape[1] * 1.6 / 1000 * len(samples) / 1000 / float(printed[0]), whole_s, peak_mb


def main():
    print(machine())
    samples = busy_fibre(40_000, 44)
    filters_km = max(paper_filters_km(samples) for _ in range(ROUNDS))
    network_km, how = max(paper_network_km() for _ in range(ROUNDS))
    paper_km = 1 / (1 / filters_km + 1 / network_km)
    print(f"The paper's way: filters {filters_km:.0f} km, network {network_km:.1f} km ({how}), both {paper_km:.1f} km")
    rounds = [(*push_km(samples, 1000, 1.6), first_stage_km(samples)) for _ in range(ROUNDS)]
    ours_km, events, alone_km = map(max, zip(*rounds, strict=True))
    print(
        f"Detector.push, 40 km, 1 kHz, 1.6 m, int16, 1 s blocks: {ours_km:,.0f} km, "
        f"{ours_km / paper_km:.0f} times ({events} events)"
    )
    print(f"  without the second stage: {alone_km:,.0f} km, {alone_km / paper_km:.0f} times")
    if "--headline" in sys.argv:
        return
    from_file_km, whole_s, peak_mb = file_km(samples)
    print(
        f"detect on a {samples.nbytes / 1e9:.1f} GB file: {from_file_km:,.0f} km, "
        f"{from_file_km / ours_km:.2f} of the in-memory rate"
    )
    print(f"  as a command, start-up included: {whole_s:.1f} s, peak {peak_mb:,.0f} MB")
    print(f"Blocks of 20 ms: {push_km(samples, 1000, 1.6, 0.02)[0]:,.0f} km")
    del samples
    for name, length_m, rate_hz, spacing_m, options in (
        ("Full of traffic", 40_000, 1000, 1.6, {"every_m": 1000, "headway_s": 3}),
        ("float32", 20_000, 1000, 1.6, {"dtype": np.float32}),
        ("200 Hz, 10 m", 100_000, 200, 10, {}),
        ("10 kHz, 4 m", 10_000, 10_000, 4, {}),
        ("0.25 m", 6_000, 1000, 0.25, {}),
        ("50 channels, 5 m", 250, 1000, 5, {}),
        ("400 km, 200 Hz, 10 m", 400_000, 200, 10, {}),
    ):
        rate_km, _ = push_km(busy_fibre(length_m, 30, rate_hz, spacing_m, **options), rate_hz, spacing_m)
        print(f"{name}: {rate_km:,.0f} km, {rate_km / spacing_m * rate_hz / 1e6:,.2f} G samples/s")


if __name__ == "__main__":
    main()

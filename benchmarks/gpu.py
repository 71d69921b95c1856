"""Everything that needs a GPU, from this checkout alone: equality with the CPU first, and then the figures.

PYTHONPATH=src python benchmarks/gpu.py [KM]
"""

import importlib.util
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

import clips
import numpy as np
import throughput
import torch
from common import busy_fibre, seconds
from detector import WINDOWS_PER_KM_S
from scipy import signal

from daswatch import Block, Detector, load_model
from daswatch.features import gpu
from daswatch.models.devices import detection_gpu
from daswatch.models.paper import PAPER_FEATURES, PaperSSLAE
from daswatch.training.clips.options import ClipOptions
from daswatch.types import EPOCH

RATE_HZ, SPACING_M, LOOP_S, WARM_UP_S, TIMED_S = 1000, 1.6, 20, 20, 40


def same_events():
    block, found = Block(busy_fibre(8000, 44), RATE_HZ, SPACING_M, EPOCH), []
    for device in ("cpu", "cuda"):
        detector = Detector(device=device)
        events = [event for k in range(0, 44_000, 1100) for event in detector.push(block.cut(k, k + 1100))]
        found.append(sorted(events + detector.flush(), key=lambda one: (one.label, one.position_m // 40, one.start)))
    matched = sum(
        any(
            one.label == other.label
            and max(abs(one.start - other.start), abs(one.end - other.end)) <= timedelta(seconds=1)
            and max(abs(one.position_m - other.position_m), abs(one.end_position_m - other.end_position_m)) <= 5
            for other in found[1]
        )
        for one in found[0]
    )
    print(f"Events: {len(found[0])} on the CPU, {len(found[1])} on the GPU, {matched} the same")
    if not matched == len(found[0]) == len(found[1]):
        raise SystemExit("The GPU's events differ, so its speed means nothing.")


def detector_km(samples):
    """The first stage in steady state, in blocks of 4 s."""
    detector = Detector(load_model().with_second_opinion(False), device="cuda")
    for second in range(0, WARM_UP_S + TIMED_S, 4):
        if second == WARM_UP_S:
            torch.cuda.synchronize()
            start = time.perf_counter()
        first = second % LOOP_S * RATE_HZ
        detector.push(
            Block(samples[first : first + 4 * RATE_HZ], RATE_HZ, SPACING_M, EPOCH + timedelta(seconds=second))
        )
    torch.cuda.synchronize()
    return samples.shape[1] * SPACING_M / 1000 * TIMED_S / (time.perf_counter() - start)


def resident_km(samples):
    """The samples are on the device already, and each upload is replaced by a view of them."""
    held, upload = torch.from_numpy(samples).cuda(), gpu.upload

    def view(array, device):
        if not np.may_share_memory(array, samples):
            return upload(array, device)
        first = (array.ctypes.data - samples.ctypes.data) // samples.strides[0]
        return held[first : first + len(array)]

    with mock.patch.object(gpu, "upload", view):
        return detector_km(samples)


@torch.inference_mode()
def paper_km(pinned):
    """The paper's way, from pinned memory: its three filters by FFT, and then its network on every window."""
    bank = (signal.butter(4, band, "bandpass", fs=RATE_HZ, output="sos") for band in PAPER_FEATURES.bands_hz)
    gains = (
        torch.tensor(np.array([signal.sosfreqz(sos, 2001, include_nyquist=True)[1] for sos in bank])).cfloat().cuda()
    )
    part, network = pinned[:4000, :20_000].contiguous().pin_memory(), PaperSSLAE(3, 1).eval().cuda()

    def filters():
        spectra = torch.fft.rfft(part.cuda(non_blocking=True).T.float())
        torch.fft.irfft(spectra * gains[:, None]).square().unflatten(2, (-1, 50)).mean(dim=3).log10()

    filters_km, network_km = 20_000 * SPACING_M / 1000 * 4 / seconds(filters), 0
    for layout in (torch.contiguous_format, torch.channels_last):
        for batch in (512, 2048, 8192):
            network, windows = (
                network.to(memory_format=layout),
                torch.rand(batch, 3, 96, 64).cuda().contiguous(memory_format=layout),
            )
            taken_s = seconds(lambda n=network, w=windows: n.classifier(n.encoder(w)))
            network_km = max(network_km, batch / taken_s / WINDOWS_PER_KM_S)
    return 1 / (1 / filters_km + 1 / network_km), network_km


def main(km=400):
    print(torch.cuda.get_device_name(detection_gpu("cuda")))
    same_events()
    samples = busy_fibre(1000 * km, LOOP_S, every_m=20_000)
    pinned = torch.from_numpy(samples).pin_memory()
    papers_km, network_km = paper_km(pinned)
    print(
        f"The paper's way: {papers_km:,.0f} km (its network alone {network_km:,.0f}). The detector, at 0.4 s by 6.4 m:"
    )
    for name, rate_km in (
        ("from ordinary memory", detector_km(samples)),
        ("from pinned memory", detector_km(pinned.numpy())),
        ("on the device", resident_km(samples)),
    ):
        print(f"  {name}: {rate_km:,.0f} km, {rate_km / papers_km:.1f} times", flush=True)
    for name, parameters, rate in throughput.measure("cuda", network_km):
        print(f"| {name} | {parameters:,} | {rate:,.0f} |", flush=True)
    with tempfile.TemporaryDirectory() as work:
        options = ClipOptions("grt-paper", None if importlib.util.find_spec("pywt") else "none", steps=600)
        sites = [clips.site_clips(Path(work), seed) for seed in (41, 42)]
        print(
            "The paper-size GRT-Transformer:",
            options.denoiser or "vmd-swttv",
            clips.measure(options, sites[0], sites[1:]),
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

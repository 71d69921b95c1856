"""On a GPU if there is one, and otherwise in Triton's interpreter, which must be chosen before Triton is imported."""

import importlib.util
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import assert_same_events, noise, whole

import daswatch
from daswatch.features.grid import DEFAULT_FEATURES, FeatureSpec, on_host
from daswatch.features.stream import FeatureStream
from daswatch.models.devices import detection_gpu
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.types import Layout

CAN_RUN = torch.cuda.is_available() or os.environ.get("TRITON_INTERPRET") == "1"
on_device = pytest.mark.skipif(not CAN_RUN, reason="test_in_the_interpreter runs it")


@pytest.mark.skipif(CAN_RUN or not importlib.util.find_spec("triton"), reason="not needed, or Triton is missing")
@pytest.mark.slow
def test_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert done.returncode == 0 and "4 passed" in done.stdout, done.stdout


@pytest.mark.skipif(CAN_RUN or not importlib.util.find_spec("triton"), reason="not needed, or Triton is missing")
@pytest.mark.parametrize(
    ("name", "types", "constants"),
    [
        ("band_energies", "*i16 *i64 *fp32 *fp32 *fp32 *fp32 *fp32 *fp32 *i32 *i64 *fp32 i32 i32", (5, 2, 4, 4, 256)),
        ("band_energies", "*i32 *i64 *fp64 *fp32 *fp32 *fp64 *fp32 *fp32 *i32 *i64 *fp32 i32 i32", (1, 4, 3, 4, 256)),
        ("divide_by_background", "*fp32 *fp32 *fp32 *fp32 i32 i32 i32", (1024,)),
        ("pool", "*fp32 *i32 *fp32 *fp32 i32 i32", (0.125, 6, 5, 4, 256)),
    ],
)
def test_the_kernels_compile_for_an_h100(name, types, constants, tmp_path, monkeypatch):
    """The interpreter lets through much that the compiler refuses, and compiling needs no GPU."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    import triton
    from triton.backends.compiler import GPUTarget

    from daswatch.features import triton_kernels

    kernel = getattr(triton_kernels, name)
    signature = dict(zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants), strict=True))
    source = triton.compiler.ASTSource(
        kernel, signature, dict(zip(kernel.arg_names[-len(constants) :], constants, strict=True))
    )
    assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]


@pytest.mark.skipif(CAN_RUN, reason="CUDA is there")
def test_asking_for_cuda_without_it_is_a_clear_error(recording):
    with pytest.raises(daswatch.UsageError, match="needs an NVIDIA GPU"):
        daswatch.detect(recording, device="cuda")


@on_device
@pytest.mark.parametrize(
    ("dtype", "rate_hz", "spec"),
    [
        (np.int16, 2000, DEFAULT_FEATURES),
        (np.int32, 625, FeatureSpec(((5, 20), (20, 40), (30, 90)), 4, 1.6)),
        (np.float32, 200, FeatureSpec(order=3)),
    ],
)
def test_levels_are_those_of_the_cpu(dtype, rate_hz, spec):
    from daswatch.features.gpu import GpuFeatureStream

    block = noise(1.5, 21, rate_hz, 1.6)
    samples = (block.samples.astype(float) * 300 + (2**30 if dtype == np.int32 else 5000)).astype(dtype)
    samples[:, 3], samples[rate_hz // 2 : rate_hz // 2 + 9, 8] = 7, np.nan if dtype == np.float32 else 0
    block = replace(block, samples=samples, bad_channels=np.arange(21) > 15)
    cpu, gpu = FeatureStream(spec, block.layout), GpuFeatureStream(spec, block.layout, detection_gpu("cuda"))
    ours, theirs = (
        np.concatenate([on_host(rows.values) for rows in stream.run([block.cut(0, 77), block.cut(77)])])
        for stream in (gpu, cpu)
    )
    assert np.abs(ours - theirs).max() < 0.02 < theirs.std()
    assert np.array_equal(gpu.energies.health.report().fault_s, cpu.energies.health.report().fault_s)


@on_device
def test_events_are_those_of_the_cpu_and_a_state_moves_between_them():
    """The device takes the warm-up, a minute's end, and a saturated channel's first check."""
    site = Site.draw(900_003, Layout(100, 5, 40))
    block = whole(Scene(site, 1, 76, [Threat("footsteps", 53, 76, 60, 22, 1.4)], traffic=False, weather=False)).cut(
        4900
    )
    block.samples[:, 30] = block.samples[:, 30].clip(-0.01, 0.01)
    detectors, events = [daswatch.Detector(device=device) for device in ("cuda", "cpu", "cuda")], []
    for k, (first, stop) in enumerate(((0, 1330), (1330, 2400), (2400, None))):
        if k:
            detectors[k].restore_state(detectors[k - 1].save_state())
        events += detectors[k].push(block.cut(first, stop))
    expected = daswatch.detect(block)
    assert_same_events(events + detectors[-1].flush(), expected)
    assert np.array_equal(detectors[-1].health.fault_s, expected.coverage.parts[0].health.fault_s)

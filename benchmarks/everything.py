"""Every command and public function, on a small input and a large one, beside a peer or the plain way.

python benchmarks/everything.py [functions] [commands] [detector]

Commands are timed whole, start-up included, and their peer is a Python that only imports NumPy, SciPy and PyTorch.
"""

import os
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import detector
import h5py
import numpy as np
import pandas as pd
import torch
from common import busy_fibre, machine, run_python
from pyts.image import GramianAngularField, RecurrencePlot
from scipy import signal as filters
from vmdpy import VMD

import daswatch
from daswatch import signal
from daswatch.datasets.tables import as_row
from daswatch.io.formats.prodml import write_prodml
from daswatch.models.clip_model import ClipModel, ClipSpec
from daswatch.models.grt import COMPACT_GRT, PAPER_GRT
from daswatch.types import EPOCH

SIZES = {"small": (250, 30, 200, 5), "large": (4000, 120, 1000, 1.6)}  # metres, seconds, rate and spacing
COMMAND = "import sys; from daswatch.cli import app; app(sys.argv[1:], standalone_mode=False)"


def measured(job):
    """The quicker of two runs, and how far the second raised the peak memory, in MB."""

    def status(key):
        return int(Path("/proc/self/status").read_text().partition(f"{key}:")[2].split()[0]) / 1024

    times = []
    while len(times) < 2 or (sum(times) < 0.2 and len(times) < 20):
        Path("/proc/self/clear_refs").write_text("5")
        before, start = status("VmRSS"), time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times), status("VmHWM") - before


def row(name, size, ours, peer="", theirs=None):
    beside = f"{peer} | {theirs[0] / ours[0]:.2f}" if theirs else " | "
    print(f"| {name} | {size} | {1000 * ours[0]:,.1f} | {ours[1]:,.0f} | {beside} |", flush=True)


def plain_read(paths):
    for path in paths:
        with h5py.File(path) as file:
            file["Acquisition/Raw[0]/RawData"][()]


def plain_bands(block):
    for band in daswatch.load_model().features.bands_hz:
        sections = filters.butter(2, band, "bandpass", fs=block.rate_hz, output="sos").astype(np.float32)
        for part in np.array_split(block.samples, 1 + block.samples.size // 10**7, axis=1):
            filters.sosfilt(sections, part.T.astype(np.float32))


def paper_chain(trace, network):
    """Trace to verdict from vmdpy, pyts and the paper-size network, less the wavelet step that they lack."""
    clean = VMD(trace, 2000, 0, 5, 0, 1, 1e-6)[0].sum(axis=0)[None]
    images = [
        GramianAngularField(227).transform(clean),
        RecurrencePlot().transform(clean[:, :2497].reshape(1, 227, -1).mean(2)),
    ]
    with torch.inference_mode():
        network.head(network.embed(torch.tensor(clean).float(), torch.tensor(np.stack(images, axis=1)).float()))


def functions():
    for size, (length_m, seconds, rate_hz, spacing_m) in SIZES.items():
        block = daswatch.Block(busy_fibre(length_m, seconds, rate_hz, spacing_m), rate_hz, spacing_m, EPOCH)
        write_prodml(one := Path(f"{size}.h5"), block)
        (folder := Path(f"{size}-files")).mkdir()
        for first in range(0, len(block.samples), rate_hz // 5):
            write_prodml(folder / f"{first}.h5", block.cut(first, first + rate_hz // 5))
        count, length = (1, 2500) if size == "small" else (64, 10_000)
        traces, files = np.random.default_rng(0).standard_normal((count, length)), list(folder.iterdir())
        labels = [
            daswatch.Label("digging", EPOCH, EPOCH + timedelta(seconds=k), k, k) for k in range(1, 2 + 1500 * count)
        ]
        cases = (
            ("read", lambda p=one: daswatch.read(p), "h5py", lambda p=one: plain_read([p])),
            (
                "read_blocks, 0.2 s files",
                lambda p=folder: sum(1 for _ in daswatch.read_blocks(p)),
                "h5py",
                lambda p=files: plain_read(p),
            ),
            ("inspect", lambda p=one: daswatch.inspect(p), "h5py", lambda p=one: plain_read([p])),
            (
                "detect",
                lambda b=block: daswatch.detect(b),
                "SciPy's filters alone",
                lambda b=block: plain_bands(b.cut(0, len(b.samples) // 10)),
            ),
            ("detect, 0.2 s files", lambda p=folder: daswatch.detect(p), "one file", lambda p=one: daswatch.detect(p)),
            (
                "write_table",
                lambda rows=labels: daswatch.write_table("t.csv", rows),
                "pandas",
                lambda rows=labels: pd.DataFrame(map(as_row, rows)).to_csv("t.csv"),
            ),
            ("vmd", lambda x=traces: signal.vmd(x), "vmdpy", lambda x=traces: VMD(x[0], 2000, 0, 5, 0, 1, 1e-6)),
            (
                "denoise",
                lambda x=traces: signal.denoise(x),
                "SciPy's cruder wiener",
                lambda x=traces: [filters.wiener(one, 15) for one in x],
            ),
            ("gasf", lambda x=traces: signal.gasf(x), "pyts", lambda x=traces: GramianAngularField(227).transform(x)),
            (
                "recurrence_plot",
                lambda x=traces: signal.recurrence_plot(x),
                "pyts",
                lambda x=traces: RecurrencePlot().transform(
                    x[:, : x.shape[1] // 227 * 227].reshape(len(x), 227, -1).mean(2)
                ),
            ),
        )
        for name, ours, peer, theirs in cases:
            share = {"detect": 10, "vmd": count}.get(name, 1)  # these peers are timed on a part
            row(
                f"`{name}`".replace(", 0.2 s files`", "`, 0.2 s files"),
                size,
                measured(ours),
                peer,
                [measured(theirs)[0] * share],
            )
    row("`load_model`", "", measured(daswatch.load_model))
    torch.set_num_threads(1)
    trace = np.sin(np.arange(2500) / 7) * (np.arange(2500) % 800 < 90) + np.random.default_rng(0).normal(0, 0.2, 2500)
    network = ClipSpec("grt-paper", 1000, 2500, None, False, PAPER_GRT).network(3).eval()
    theirs = measured(lambda: paper_chain(trace, network))
    for name, grt in (("grt", COMPACT_GRT), ("grt-paper", PAPER_GRT)):
        spec = ClipSpec(name, 1000, 2500, "vmd-swttv", grt is COMPACT_GRT, grt)
        model = ClipModel(spec.network(3).eval(), spec, ("a", "b", "c"))
        row(
            f"Trace to verdict on one core: `vmd-swttv`, `{name}`",
            "small",
            measured(lambda m=model: m.judge([trace[None]])),
            "vmdpy, pyts and the paper's network",
            theirs,
        )


def commands():
    bare = run_python("import numpy, scipy.signal, torch")

    def command(line, size=""):
        row(
            f"`{' '.join(line.split()[: 1 + line.startswith('clips')])}`",
            size,
            run_python(COMMAND, *line.split()),
            "imports",
            bare,
        )

    run_python(COMMAND, "demo")  # compiles the kernels, if they are not cached
    for line in ("--help", "demo", "export --out m.onnx"):
        command(line)
    for size, (length_m, seconds, rate_hz, spacing_m) in {
        "small": (300, 60, 200, 5),
        "large": (2000, 240, 500, 4),
    }.items():
        Path(f"{size}.toml").write_text(f'[source]\nreplay = "{size}"\nspeed = inf')
        labelled, brief = f"{size} --labels {size}/labels.csv", "--steps 20 --simulated-scenes 4"
        for line in (
            f"simulate --out {size} --length {length_m} --duration {seconds} --rate {rate_hz} --spacing "
            f"{spacing_m} --threats {length_m // 100 - 1}",
            f"inspect {size}",
            f"detect {size}",
            f"monitor {size}.toml",
            f"alarms {size}.toml",
            f"evaluate {labelled}",
            f"train {labelled} --out {size}-model {brief}",
            f"tune {labelled} --out {size}-model {brief} --trials 2",
            f"denoise {size}/simulated_20260314T090000.h5 --out clean.npy",
            f"clips cut {labelled} --out {size}-clips --most 5",
            f"clips train {size}-clips --out {size}-grt --steps 20",
            f"clips evaluate {size}-clips --model {size}-grt",
            f"clips predict {size}-clips --model {size}-grt",
        ):
            command(line, size)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["functions", "commands", "detector"]
    print(machine(), "| What | Input | ms | Peak MB | Beside | Times as fast |", "|---|---|--:|--:|---|--:|", sep="\n")
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        for part in parts:
            {"functions": functions, "commands": commands, "detector": detector.main}[part]()

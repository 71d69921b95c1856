"""Reading beside the plain way and beside DASCore's spool. Files are in the page cache.

python benchmarks/reading.py [FORMAT...]
"""

import shutil
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import dascore
import h5py
import numpy as np
import pandas
import scipy.io
import scipy.io.wavfile
import segyio
import xarray
import zarr
from common import machine, run_python, seconds

import daswatch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from formats import FORMATS
from helpers import noise


def largest_dataset(path):
    with h5py.File(path) as file:
        datasets = []
        file.visititems(lambda name, node: datasets.append(node) if isinstance(node, h5py.Dataset) else None)
        return max(datasets, key=lambda dataset: dataset.size)[()]


def segy_traces(path):
    is_big_endian = np.fromfile(path, ">u2", 1, offset=3224)[0] < 256  # the code of the samples' format is small
    with segyio.open(path, ignore_geometry=True, endian="big" if is_big_endian else "little") as file:
        return file.trace.raw[:]


PLAIN = {
    ".h5": largest_dataset,
    ".hdf5": largest_dataset,
    ".npy": np.load,
    ".npz": lambda path: np.load(path)["data"],
    ".mat": lambda path: largest_dataset(path) if h5py.is_hdf5(path) else scipy.io.loadmat(path),
    ".nc": lambda path: largest_dataset(path) if h5py.is_hdf5(path) else xarray.load_dataarray(path),
    ".zarr": lambda path: max(zarr.open(path).array_values(), key=lambda array: array.size)[...],
    ".csv": lambda path: pandas.read_csv(path).to_numpy(),
    ".tsv": lambda path: pandas.read_csv(path, sep="\t", encoding="utf-16").to_numpy(),
    ".wav": scipy.io.wavfile.read,
    ".tdms": lambda path: np.fromfile(path, np.uint8),
    ".sgy": segy_traces,
}
STREAM = """
import sys, ast, daswatch
print(sum(len(block.samples) for block in daswatch.read_blocks(sys.argv[1], **ast.literal_eval(sys.argv[2]))))"""


def size_mb(path):
    return sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path])) / 1e6


def large_files(names):
    print("| Format | MB | `read` | `read_blocks` | Peak MB, a tenth as long | Peak MB |\n|---|--:|--:|--:|--:|--:|")
    full = noise(60, 2000, 1000)
    for name in names:
        form = FORMATS[name]
        is_slow = form.suffix in (".csv", ".tsv") or name == "npz, compressed"
        block = replace(full, samples=full.samples[:, :100]) if is_slow else full
        folder = Path(tempfile.mkdtemp())
        read_options = {key: value for key, value in form.read_options(block).items() if key != "start"}
        path, short = form.write(folder / "long", block), form.write(folder / "short", block.cut(0, 6000))
        repeats = 1 if is_slow else 3
        plain_s = seconds(lambda p=path, f=form: PLAIN[f.suffix](p), repeats)
        whole_s = seconds(lambda p=path, h=read_options: daswatch.read(p, **h), repeats)
        sliced_s = seconds(lambda p=path, h=read_options: sum(1 for _ in daswatch.read_blocks(p, **h)), repeats)
        peaks = [run_python(STREAM, one, read_options)[1] for one in (short, path)]
        print(
            f"| {name} | {size_mb(path):.0f} | {whole_s / plain_s:.2f} | {sliced_s / plain_s:.2f} | "
            f"{peaks[0]:.0f} | {peaks[1]:.0f} |",
            flush=True,
        )
        shutil.rmtree(folder)


def many_files(folder, name, count=1000):
    block = noise(10, 64, 250)
    for k in range(count):
        FORMATS[name].write(folder / f"{k:04}", replace(block, start=block.start + timedelta(seconds=10 * k)))
    start = time.perf_counter()
    ours = sum(one.samples.size for one in daswatch.read_blocks(folder))
    middle = time.perf_counter()
    theirs = sum(patch.data.size for patch in dascore.spool(folder).update(progress=None))
    ours_s, theirs_s = middle - start, time.perf_counter() - middle
    assert ours == theirs
    print(
        f"{count:,} ten-second {name} files: {ours_s:.1f} s, DASCore's spool {theirs_s:.1f} s, "
        f"{theirs_s / ours_s:.1f} times",
        flush=True,
    )


if __name__ == "__main__":
    print(machine())
    warnings.simplefilter("ignore")
    large_files(sys.argv[1:] or [name for name in FORMATS if name not in ("npy, big-endian", "TDMS, in segments")])
    for kind in () if sys.argv[1:] else ("PRODML", "OptoDAS", "Silixa HDF5"):
        with tempfile.TemporaryDirectory() as scratch:
            many_files(Path(scratch), kind)

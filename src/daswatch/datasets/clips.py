"""Reading clips: a folder for each class, or one file of many clips for each."""

from __future__ import annotations

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np
from numpy.typing import ArrayLike

from daswatch.errors import InputError, MissingOptionError, UsageError
from daswatch.io.formats import decoding
from daswatch.io.formats.arrays import NpyHead
from daswatch.io.formats.hdf5 import load
from daswatch.io.header import check_whole
from daswatch.io.pieces import walk
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.traces import Traces, read_traces
from daswatch.signal.traces import Batch

ABOUT = "clips.json"
CHANNELS = 3  # the strongest of a clip are kept
WEAKEST_SHARE = 1 / 3  # of the strongest channel's amplitude; a weaker one holds mostly noise
MIN_SAMPLES = 32  # the shortest spectrum that the networks take
RUNS_IN_A_STACK = 10  # so that two runs make the fifth that is held out


@dataclass(frozen=True, eq=False)
class Clip:
    """A short waveform, whose `traces[channel, time]` are its strongest channels.

    Clips of one `recording` are never split between training and testing. `label` is empty if the class is unknown.
    """

    name: str
    label: str
    recording: str
    traces: np.ndarray
    rate_hz: float

    @classmethod
    def of(cls, samples: ArrayLike, rate_hz: float, label: str = "", recording: str = "", name: str = "clip") -> Clip:
        """Make a clip from `samples[time]` or `samples[time, channel]`, in any unit."""
        array = np.asarray(samples)
        if not 0 < rate_hz < np.inf:
            raise UsageError(f"{name}: the sample rate must be above 0 Hz, not {rate_hz:g}")
        if array.ndim not in (1, 2) or not array.size:
            raise InputError(f"{name}: must be [time] or [time, channel], and its shape is {array.shape}")
        if len(array) < MIN_SAMPLES or array.dtype.kind not in "iuf":
            raise InputError(
                f"{name}: needs at least {MIN_SAMPLES} rows of real numbers; "
                "if rows are channels, pass --axes channel,time"
            )
        strongest = strongest_channels(array.reshape(len(array), -1))
        if not len(strongest):
            raise InputError(f"{name}: is constant or not finite, so there is nothing to judge")
        return cls(name, str(label), str(recording), strongest, float(rate_hz))

    @property
    def fingerprint(self) -> str:
        """A hash by which the same samples are known again under another name."""
        return hashlib.blake2s(self.traces[0].astype("<f2").tobytes(), digest_size=6).hexdigest()


def read_classes(folder: Path, part: str, read_options: ReadOptions, read_report: ReadReport) -> list[Clip]:
    """Read the labelled clips in `folder`, or in its subfolder `part` if it has both a train and a test one."""
    if not folder.is_dir():
        raise MissingOptionError(f"{folder}: no such folder")
    halves = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    if {"train", "test"} <= set(halves):
        folder = halves[part]
        read_report.assume(f"the clips are those in {folder}")
    read_options = _with_rate(folder, read_options)
    clips = []
    for path in walk(folder):
        first, *rest = path.relative_to(folder).parts
        label = unquote(unicodedata.normalize("NFC", first if rest else path.stem))
        clips += _read(path, label, "/".join(rest), read_options, read_report, stack_only=not rest)
    if not clips and not read_report.problems:
        raise InputError(f"{folder}: holds no clips")
    return clips or read_report.raise_problems()


def read_unlabelled(path: Path, read_options: ReadOptions, read_report: ReadReport) -> list[Clip]:
    """Read the clips in a file, or anywhere under a folder. What cannot be read goes into the read report."""
    files = list(walk(path)) if path.is_dir() else [path]
    if not files:
        read_report.problems.append(InputError(f"{path}: holds no clips"))
    clips = []
    for file in files:
        clips += _read(file, "", "", _with_rate(file.parent, read_options), read_report, stack_only=False)
    return clips


def _with_rate(folder: Path, read_options: ReadOptions) -> ReadOptions:
    """`clips cut` leaves the rate beside the class folders."""
    for about in (folder / ABOUT, folder.parent / ABOUT):
        if about.is_file():
            with decoding(str(about)):
                return replace(read_options, rate_hz=json.loads(about.read_bytes())["rate_hz"])
    return read_options


def _read(
    path: Path, label: str, within: str, read_options: ReadOptions, read_report: ReadReport, stack_only: bool
) -> list[Clip]:
    try:
        with decoding(str(path)):
            stack = _stack(path) if path.is_file() else None
        if stack is None and stack_only:
            raise InputError(f"{path}: is in no class's folder")
        arrays = (
            [(str(path), _recording_of(within), read_traces(path, read_options))]
            if stack is None
            else _unstacked(path, stack, read_options)
        )
        return [_clip(name, label, recording, traces, read_report) for name, recording, traces in arrays]
    except InputError as error:
        read_report.problems.append(error)
        return []


def _stack(path: Path) -> np.ndarray | None:
    """The [clip, time, channel] array of a file that holds many clips, in MATLAB 7.3 or `.npy`."""
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            if len(NpyHead.read(file).shape) != 3:
                return None
        return np.load(path, mmap_mode="r")
    if not h5py.is_hdf5(path):
        return None
    with h5py.File(path) as file:
        for dataset in list(file.values()):  # h5py keeps its lock while `values` is unfinished
            if isinstance(dataset, h5py.Dataset) and dataset.ndim == 3:
                check_whole(dataset.nbytes)
                stack = load(path, dataset).reshape(dataset.shape)
                return stack.T if "MATLAB_class" in dataset.attrs else stack
    return None


def _unstacked(path: Path, stack: np.ndarray, read_options: ReadOptions) -> Iterator[tuple[str, str, Traces]]:
    """Such a file does not say where its recordings begin, so long runs of neighbours stand in for them."""
    for k, samples in enumerate(stack):
        samples = samples.T if read_options.axes == "channel,time" else samples
        yield f"{path}[{k}]", f"{path.name} {k * RUNS_IN_A_STACK // len(stack)}", Traces(samples, read_options.rate_hz)


def _recording_of(within: str) -> str:
    """A clip's own subfolder, or else its name less the number at its end."""
    folder, _, name = within.rpartition("/")
    return folder or re.sub(r"[\W_]*\d+\W*$", "", Path(name).stem) or name


def _clip(name: str, label: str, recording: str, traces: Traces, read_report: ReadReport) -> Clip:
    if traces.rate_hz is None:
        raise MissingOptionError(f"{name}: sample rate unknown; pass --rate")
    clip = Clip.of(traces.samples, traces.rate_hz, label, recording, name)
    for assumption in traces.assumed:
        read_report.assume(assumption)
    return clip


def strongest_channels(samples: np.ndarray) -> np.ndarray:
    """Give the strongest of `samples[time, channel]` as [channel, time], less their means and with a peak of 1."""
    batch = Batch.of(samples.T, centre=True)
    strength = batch.values.std(axis=1) * batch.scale[:, 0]
    kept = np.argsort(-strength)[:CHANNELS]
    kept = kept[strength[kept] > strength.max() * WEAKEST_SHARE]
    return (batch.values[kept] * batch.scale[kept] / batch.scale[kept].max(initial=0)).astype(np.float32)

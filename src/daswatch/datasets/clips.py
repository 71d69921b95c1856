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

from daswatch.errors import InputError, MissingOptionError
from daswatch.io.formats import decoding
from daswatch.io.formats.arrays import NpyHead
from daswatch.io.formats.hdf5 import load
from daswatch.io.header import check_whole
from daswatch.io.hints import Hints
from daswatch.io.journal import Journal
from daswatch.io.pieces import walk
from daswatch.io.traces import Traces, read_traces
from daswatch.signal.traces import Batch

ABOUT = "clips.json"
CHANNELS = 3  # the strongest of a clip are kept
MIN_SAMPLES = 32
RUNS_IN_A_STACK = 10


@dataclass(frozen=True, eq=False)
class Clip:
    """`traces[channel, time]` are its strongest channels. Clips of one `recording` are never split."""

    name: str
    label: str
    recording: str
    traces: np.ndarray
    rate_hz: float

    @property
    def fingerprint(self) -> str:
        return hashlib.blake2s(self.traces[0].astype("<f2").tobytes(), digest_size=6).hexdigest()


def read_classes(folder: Path, part: str, hints: Hints, journal: Journal) -> list[Clip]:
    """The labelled clips in `folder`, or in its subfolder `part` if it has both a train and a test one."""
    if not folder.is_dir():
        raise MissingOptionError(f"{folder}: no such folder")
    halves = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    if {"train", "test"} <= set(halves):
        journal.assume(f"the clips are those in {(folder := halves[part])}")
    hints, clips = _with_rate(folder, hints), []
    for path in walk(folder):
        top = path.relative_to(folder).parts
        label = unquote(unicodedata.normalize("NFC", top[0] if len(top) > 1 else path.stem))
        clips += _read(path, label, "/".join(top[1:]), hints, journal, stack_only=len(top) == 1)
    return _or_raise(clips, folder, journal)


def read_unlabelled(paths: list[Path], hints: Hints, journal: Journal) -> list[Clip]:
    files = [file for path in paths for file in (walk(path) if path.is_dir() else [path])]
    clips = [clip for file in files for clip in _read(file, "", "", _with_rate(file.parent, hints), journal, False)]
    return _or_raise(clips, paths[0], journal)


def _or_raise(clips: list[Clip], where: Path, journal: Journal) -> list[Clip]:
    if not clips and not journal.problems:
        raise InputError(f"{where}: holds no clips")
    return clips or journal.raise_problems()


def _with_rate(folder: Path, hints: Hints) -> Hints:
    """`clips cut` leaves the rate beside the class folders."""
    for about in (folder / ABOUT, folder.parent / ABOUT):
        if about.is_file():
            with decoding(str(about)):
                return replace(hints, rate_hz=json.loads(about.read_bytes())["rate_hz"])
    return hints


def _read(path: Path, label: str, within: str, hints: Hints, journal: Journal, stack_only: bool) -> list[Clip]:
    try:
        with decoding(str(path)):
            stack = _stack(path) if path.is_file() else None
        if stack is None and stack_only:
            raise InputError(f"{path}: is in no class's folder")
        arrays = (
            [(str(path), _recording_of(within), read_traces(path, hints))]
            if stack is None
            else _unstacked(path, stack, hints)
        )
        return [_clip(name, label, recording, traces, journal) for name, recording, traces in arrays]
    except InputError as error:
        journal.problems.append(error)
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
        for dataset in file.values():
            if isinstance(dataset, h5py.Dataset) and dataset.ndim == 3:
                check_whole(dataset.nbytes)
                stack = load(path, dataset).reshape(dataset.shape)
                return stack.T if "MATLAB_class" in dataset.attrs else stack
    return None


def _unstacked(path: Path, stack: np.ndarray, hints: Hints) -> Iterator[tuple[str, str, Traces]]:
    """Such a file does not say where its recordings begin, so long runs of neighbours stand in for them."""
    for k, samples in enumerate(stack):
        samples = samples.T if hints.axes == "channel,time" else samples
        yield f"{path}[{k}]", f"{path.name} {k * RUNS_IN_A_STACK // len(stack)}", Traces(samples, hints.rate_hz)


def _recording_of(within: str) -> str:
    """A clip's own subfolder, or else its name less the number at its end."""
    folder, _, name = within.rpartition("/")
    return folder or re.sub(r"[\W_]*\d+\W*$", "", Path(name).stem) or name


def _clip(name: str, label: str, recording: str, traces: Traces, journal: Journal) -> Clip:
    if traces.rate_hz is None:
        raise MissingOptionError(f"{name}: sample rate unknown; pass --rate")
    if len(traces.samples) < MIN_SAMPLES or traces.samples.dtype.kind not in "iuf":
        raise InputError(
            f"{name}: needs at least {MIN_SAMPLES} rows of real numbers; if rows are channels, pass --axes channel,time"
        )
    if not len(strongest := strongest_channels(traces.samples)):
        raise InputError(f"{name}: is constant or not finite, so there is nothing to judge")
    for assumption in traces.assumed:
        journal.assume(assumption)
    return Clip(name, label, recording, strongest, traces.rate_hz)


def strongest_channels(samples: np.ndarray) -> np.ndarray:
    """Of `samples[time, channel]`, as [channel, time], less their means and with a peak of 1."""
    batch = Batch.of(samples.T, centre=True)
    strength = batch.values.std(axis=1) * batch.scale[:, 0]
    kept = np.argsort(-strength)[:CHANNELS]
    kept = kept[strength[kept] > strength.max() / 3]
    return (batch.values[kept] * batch.scale[kept] / batch.scale[kept].max(initial=0)).astype(np.float32)

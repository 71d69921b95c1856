"""Each way in which real input goes wrong, from the file to the events."""

import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import h5py
import numpy as np
import pytest
import writers
from helpers import assert_same_events, at, noise, threats

import daswatch
from daswatch import DaswatchWarning, InputError, NotExaminedError


def write_parts(folder, block, spans, late_s=lambda k: 0):
    for k, (first_s, stop_s) in enumerate(spans):
        part = block.cut(round(first_s * block.rate_hz), round(stop_s * block.rate_hz))
        writers.prodml(folder / f"{k}.h5", replace(part, start=part.start + timedelta(seconds=late_s(k))))


def detect_samples(recording, samples):
    return daswatch.detect(replace(recording, samples=samples))


TENS = [(first, first + 10) for first in range(0, 50, 10)]


def test_channel_major_samples(recording, expected, tmp_path):
    np.save(tmp_path / "a.npy", np.ascontiguousarray(recording.samples.T))
    read_options = {"rate_hz": 200, "spacing_m": 3.2, "start": recording.start}
    assert_same_events(threats(daswatch.detect(tmp_path / "a.npy", axes="channel,time", **read_options)), expected)
    with pytest.raises(NotExaminedError, match="--axes channel,time"):
        daswatch.detect(tmp_path / "a.npy", **read_options)


def test_distances_in_feet(recording, expected, tmp_path):
    writers.dasdae(tmp_path / "a.h5", recording, unit="ft", per_m=1 / 0.3048)
    assert_same_events(threats(daswatch.detect(tmp_path / "a.h5")), expected)
    writers.prodml(tmp_path / "b.h5", recording)
    with h5py.File(tmp_path / "b.h5", "r+") as file:
        file["Acquisition"].attrs.update(SpatialSamplingInterval=3.2 / 0.3048, SpatialSamplingIntervalUnit="ft")
    assert daswatch.read(tmp_path / "b.h5").spacing_m == pytest.approx(3.2)
    assert daswatch.read(writers.patch(recording, "ft", 1 / 0.3048)).spacing_m == pytest.approx(3.2)


@pytest.mark.parametrize("first_m", [-320, 8000])
def test_positions_include_the_first_channel(first_m, recording, expected, tmp_path):
    writers.prodml(tmp_path / "a.h5", replace(recording, first_channel_m=first_m))
    assert_same_events(threats(daswatch.detect(tmp_path / "a.h5")), expected, shift_m=first_m)


def test_a_raw_array_with_its_own_channel_range_and_zone(tmp_path):
    writers.prodml(tmp_path / "a.h5", noise())
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file["Acquisition"].attrs.update(StartLocusIndex=0, NumberOfLoci=5000)
        file["Acquisition/Raw[0]/RawDataTime"].attrs.update(
            PartStartTime="2026-03-14T10:00:00+01:00", PartEndTime="2026-03-14T10:00:05.995+01:00"
        )
    block = daswatch.read(tmp_path / "a.h5")
    assert (block.first_channel_m, block.start) == (100, at(0))


def test_several_stretches_of_fibre_in_each_file(tmp_path):
    for k in range(2):
        writers.optodas(
            tmp_path / f"{k}.hdf5",
            noise().cut(600 * k, 600 * k + 600),
            channels=[*range(0, 30, 5), *range(900, 960, 10)],
        )
    found = [
        (one.layout.first_channel_m, one.layout.spacing_m, one.duration_s)
        for one in daswatch.inspect(tmp_path).recordings
    ]
    assert found == [(0, 2.5, 6), (450, 5, 6)]


def test_distances_that_run_backwards(recording, expected):
    patch = writers.patch(recording)
    flipped = patch.new(
        data=patch.data[::-1], coords={"distance": recording.layout.positions_m[::-1], "time": patch.get_array("time")}
    )
    assert_same_events(threats(daswatch.detect(flipped)), expected)


@pytest.mark.parametrize(
    ("dtype", "peak", "offset"),
    [
        ("i2", 32767, 0),
        ("i4", 2**31 - 200, 0),
        ("f8", 1, 1e9),
        # Each type takes ten seconds to compile.
        pytest.param("u2", 5000, 60000, marks=pytest.mark.slow),
        pytest.param("u4", 5000, 4e9, marks=pytest.mark.slow),
    ],
)
def test_numbers_near_full_scale_or_with_an_offset(dtype, peak, offset, recording, expected):
    scaled = recording.samples.astype(float) * (peak / np.abs(recording.samples).max()) + offset
    assert_same_events(threats(detect_samples(recording, scaled.astype(dtype))), expected)


@pytest.mark.parametrize("unit", [1e-20, 1e-9, 1e9, 1e20])
def test_units_make_no_difference(unit, recording, expected):
    assert_same_events(threats(detect_samples(recording, recording.samples * np.float32(unit))), expected)


@pytest.mark.parametrize("wrapped", [False, True])
def test_phase_becomes_strain_rate(wrapped, recording, tmp_path):
    rate = recording.samples.astype(float) * (2 / np.abs(recording.samples).max())
    phase = np.cumsum(rate, axis=0) + 3
    for k in range(2):
        part = replace(recording, samples=np.angle(np.exp(1j * phase)) if wrapped else phase).cut(
            5000 * k, 5000 * (k + 1)
        )
        writers.dasdae(tmp_path / f"{k}.h5", part, data_type="phase")
    np.testing.assert_allclose(daswatch.read(tmp_path).samples[1:], 200 * rate[1:], atol=1e-6)


def test_velocity_becomes_strain_rate_and_a_dead_channel_spoils_no_other(recording, expected, tmp_path):
    velocity = np.cumsum(recording.samples, axis=1) + 300 * noise(50, 1, seed=5).samples
    velocity[:, 90] = np.nan
    writers.terra15(tmp_path / "a.hdf5", replace(recording, samples=velocity), "velocity", "m/s")
    found = daswatch.detect(tmp_path / "a.hdf5")
    assert_same_events(threats(found), expected)
    assert found.coverage.caveats() == ["masked 1 channel, not finite throughout: 90"]


def test_bad_channels_are_masked_and_reported(recording, expected):
    samples = recording.samples.copy()
    samples[:, 17], samples[:, 40], samples[:, 41] = np.nan, np.inf, 5
    samples[:, 62] = (9000 * noise(50, 1).samples[:, 0]).clip(-2000, 2000)
    found = detect_samples(recording, samples)
    assert_same_events(threats(found), expected)
    health = found.coverage.parts[0].health
    assert [health.channels(fault).tolist() for fault in ("not finite", "constant", "saturated")] == [
        [17, 40],
        [41],
        [62],
    ]
    row = daswatch.inspect(replace(recording, samples=samples)).files()[0]
    assert (row["dead_channels"], row["saturated_channels"]) == ([17, 40, 41], [62])


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_a_burst_of_bad_samples_harms_no_later_one(filler, recording, expected):
    samples = recording.samples.copy()
    samples[5000:5100] = filler
    found = detect_samples(recording, samples)
    assert_same_events(threats(found), expected)
    assert "masked 100 channels" in found.coverage.caveats()[0]


@pytest.mark.parametrize(
    "late_s", [lambda k: 0.0045 * (-1) ** k, lambda k: 0.004 * k, lambda k: -0.004 * k], ids=["jitter", "slow", "fast"]
)
def test_timestamps_that_jitter_or_drift(late_s, recording, expected, tmp_path):
    write_parts(tmp_path, recording, TENS, late_s)
    found = daswatch.detect(tmp_path)
    assert_same_events(threats(found), expected)
    assert not found.coverage.caveats() and not found.coverage.read_report.notes
    np.testing.assert_array_equal(daswatch.read(tmp_path).samples, recording.samples)


def test_timestamps_that_jitter_within_a_file(tmp_path):
    block = noise(20)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["raw"], file["time"] = (
            block.samples,
            writers.seconds(block) + np.random.default_rng(0).uniform(-0.002, 0.002, 4000),
        )
    found = daswatch.read(tmp_path / "a.h5", spacing_m=1)
    assert len(found.samples) == 4000 and found.rate_hz == pytest.approx(200, rel=1e-4)


@pytest.mark.parametrize("spans", [[(0, 21), (20, 35.005), (35, 50)], [(0, 30), (10, 20), (25, 50)]])
def test_overlaps_and_duplicates_are_used_once(spans, recording, tmp_path):
    write_parts(tmp_path, recording, spans)
    shutil.copy(tmp_path / "1.h5", tmp_path / "again.h5")
    np.testing.assert_array_equal(daswatch.read(tmp_path).samples, recording.samples)
    found = daswatch.detect(tmp_path)
    assert found.coverage.complete and found.coverage.parts[0].examined_s == 50
    assert all(any(word in note for note in found.coverage.read_report.notes) for word in ("overlaps", "duplicate"))


@pytest.mark.parametrize("later_s", [0, 3.5])
def test_another_fibre_at_the_same_time_is_no_duplicate(later_s, tmp_path):
    for seed in range(2):
        writers.prodml(tmp_path / f"{seed}.h5", replace(noise(seed=seed), start=at(seed * later_s)))
    assert len(daswatch.detect(tmp_path).coverage.parts) == 2


def test_a_gap_is_reported_and_its_edges_are_no_event(tmp_path):
    block = noise(60, 60)
    drifting = replace(block, samples=block.samples + 50 * np.arange(12000, dtype=np.float32)[:, None] / 200)
    write_parts(tmp_path, drifting, [(0, 15), (17, 30), (33, 36), (38, 60)])
    found = daswatch.detect(tmp_path)
    assert found == []
    assert [gap.duration_s for gap in found.coverage.read_report.gaps] == [2, 3, 2]
    assert "3 s lies between gaps" in found.coverage.caveats()[-1]
    with pytest.warns(DaswatchWarning, match="filled with NaN"):
        joined = daswatch.read(tmp_path)
    assert joined.rate_hz == 200 and np.isnan(joined.samples[:, 0]).sum() == 1400
    np.testing.assert_array_equal(joined.samples[7600:], drifting.samples[7600:])


def test_a_gap_inside_a_file(tmp_path):
    block = noise()
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["raw"], file["time"] = block.samples, writers.seconds(block) + 4 * (np.arange(1200) >= 500)
    (recording,) = daswatch.inspect(tmp_path, spacing_m=1).recordings
    assert recording.layout.rate_hz == 200 and [(gap.start, gap.end) for gap in recording.gaps] == [(at(2.5), at(6.5))]


def test_an_event_goes_on_across_a_short_gap(recording, expected, tmp_path):
    write_parts(tmp_path, recording, [(0, 25), (28, 50)])
    assert_same_events(threats(daswatch.detect(tmp_path)), expected)


@pytest.mark.parametrize("change", [{"rate_hz": 250}, {"spacing_m": 5}, {"channels": 20}, {"first_channel_m": 500}])
def test_a_change_of_layout_starts_a_new_recording(change, tmp_path):
    for k, options in enumerate([{}, change, {}]):
        writers.prodml(tmp_path / f"{k}.h5", replace(noise(seed=k, **options), start=at(6 * k)))
    coverage = daswatch.detect(tmp_path).coverage
    assert len(coverage.parts) == 3 and "starts a new recording" in coverage.read_report.notes[0]
    with pytest.raises(InputError, match="3 recordings"):
        daswatch.read(tmp_path)


def test_files_are_ordered_by_time_and_not_by_name(tmp_path):
    write_parts(tmp_path, noise(), [(4, 6), (0, 2), (2, 4)])
    np.testing.assert_array_equal(daswatch.read(tmp_path).samples, noise().samples)


def test_bad_files_among_good_ones(recording, expected, tmp_path, run):
    write_parts(tmp_path, recording, TENS)
    (tmp_path / "cut.h5").write_bytes((tmp_path / "0.h5").read_bytes()[:2000])
    (tmp_path / "foreign.bin").write_bytes(bytes(range(256)))
    (tmp_path / "labels.csv").write_text("Field log\nfile;class;start;end;position_m\n0.h5;digging;1;2;3\n")
    for name in ("README", "notes.txt", ".0.h5.part", "events.jsonl", "log.md"):
        (tmp_path / name).write_text("not a recording")
    outcome = run("detect", tmp_path, "--out", tmp_path / "events.csv")
    skipped = [line for line in outcome.err.splitlines() if "skipped" in line]
    assert outcome.status == 1 and len(skipped) == 2 and "cut.h5" in skipped[0] and "foreign.bin" in skipped[1]
    assert "hammering" in (tmp_path / "events.csv").read_text()
    with pytest.warns(DaswatchWarning, match="skipped"):
        assert_same_events(threats(daswatch.detect(tmp_path)), expected)


def test_damage_that_shows_only_while_reading_costs_only_the_rest_of_that_file(tmp_path):
    for k in range(2):
        writers.prodml_compressed(
            tmp_path / f"{k}.h5", replace(noise(), samples=np.int16(noise(seed=k).samples), start=at(6 * k))
        )
    with h5py.File(tmp_path / "0.h5", "r+") as file:
        file["Acquisition/Raw[0]/RawData"].id.write_direct_chunk((0, 250), b"\xff" * 50)
    with pytest.warns(DaswatchWarning, match=r"0\.h5: is damaged"):
        assert daswatch.detect(tmp_path).coverage.parts[0].examined_s == 6


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (noise(2), "too short"),
        (noise(20, rate_hz=50), "too slow"),
        (replace(noise(), samples=np.zeros((1200, 12))), "every channel is constant"),
        (replace(noise(), samples=np.full((1200, 12), np.nan)), "every channel is not finite"),
    ],
)
def test_what_cannot_be_examined_is_never_no_events(block, cause, tmp_path, run):
    writers.prodml(tmp_path / "a.h5", block)
    outcome = run("detect", tmp_path / "a.h5", "--out", tmp_path / "events.csv")
    assert outcome.status == 1 and cause in outcome.err and not (tmp_path / "events.csv").exists()
    assert run("inspect", tmp_path / "a.h5", "--plot", tmp_path / "a.png").status == 0
    with pytest.raises(NotExaminedError, match=cause):
        daswatch.detect(block)


def test_a_pickle_is_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "a.h5").write_bytes(pickle.dumps(Trap()))
    np.save(tmp_path / "b.npy", np.array([[Trap()] * 2] * 2), allow_pickle=True)
    for name in ("a.h5", "b.npy"):
        with pytest.raises(InputError):
            daswatch.read(tmp_path / name, rate_hz=200, spacing_m=1)
    writers.dasdae(tmp_path / "c.h5", noise())
    with h5py.File(tmp_path / "c.h5", "r+") as file:
        next(iter(file["waveforms"].values())).attrs["_attrs_coords"] = np.bytes_(pickle.dumps(Trap(), 0))
    daswatch.read(tmp_path / "c.h5")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory in the way that Linux does")
def test_huge_promises_are_refused_under_a_memory_cap(tmp_path):
    for name, shape in (("long", (10**9, 50_000)), ("wide", (2, 10**9))):
        with (tmp_path / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
            file.truncate(9 * 10**9 if name == "wide" else 1000)  # sparse
    for name, chunks in (("chunked", (1000, 100)), ("flat", None)):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.create_dataset("data", (10**8, 40_000), "f4", chunks=chunks)
    writers.prodml(tmp_path / "fast.h5", noise())
    with h5py.File(tmp_path / "fast.h5", "r+") as file:
        file["Acquisition/Raw[0]"].attrs["OutputDataRate"] = 1199e6
        file["Acquisition/Raw[0]/RawDataTime"][:] = 0
    command = [
        "bash",
        "-c",
        'ulimit -v 1500000; exec "$@"',
        "-",
        sys.executable,
        "-m",
        "daswatch",
        "detect",
        tmp_path,
        "--rate=200",
        "--spacing=1",
    ]
    done = subprocess.run(command, capture_output=True, text=True, env={"OPENBLAS_NUM_THREADS": "1"})
    lines = done.stderr.splitlines()
    assert done.returncode == 1 and len(lines) == 5
    assert (
        sum("is truncated" in line for line in lines) == 3
        and "limit of 500,000" in lines[4]
        and "100,000 Hz" in lines[1]
    )

"""What a file says of its times and places, what the user says, and which goes first."""

import multiprocessing
from dataclasses import replace
from datetime import UTC, datetime

import h5py
import numpy as np
import pytest
import scipy.io.wavfile
import writers
from helpers import at, noise
from hypothesis import given
from hypothesis import strategies as st

import daswatch
from daswatch import InputError
from daswatch.io.formats.arrays import array_header
from daswatch.io.quantities import Quantity
from daswatch.io.time_axis import Stamps, with_times
from daswatch.types import UNDATED

STEPS = np.arange(1200)
WITH_A_GAP = STEPS + 400 * (STEPS >= 800)  # two seconds are lost after the fourth


def plain(path, units=None, **arrays):
    with h5py.File(path, "w") as file:
        writers.fill(file, {"data": noise().samples} | arrays)
        for name, unit in (units or {}).items():
            file[name].attrs["units"] = unit
    return path


def gaps_s(found):
    return [((gap.start - at(0)).total_seconds(), gap.duration_s) for gap in found.read_report.gaps]


@pytest.mark.parametrize(
    ("axis", "unit", "options", "spacing_m", "first_m", "said"),
    [
        ({"distance": STEPS[:12]}, None, {"spacing_m": 5}, 5, 0, "a step of 1 is 5 m"),
        ({"distance": 20 + STEPS[:12]}, None, {"spacing_m": 5}, 5, 100, "a step of 1 is 5 m"),
        ({"distance": STEPS[:12]}, None, {"spacing_m": 5, "first_channel_m": 30}, 5, 30, "a step of 1 is 5 m"),
        ({"channel": 20 + STEPS[:12]}, None, {"spacing_m": 5}, 5, 100, "a step of 1 is 5 m"),
        ({"distance": 100 + 2 * STEPS[:12]}, None, {}, 2, 100, "distances are in metres"),
        ({"distance": 100 + 2 * STEPS[:12]}, "m", {"spacing_m": 5}, 2, 100, "not the 5 of --spacing"),
        ({"distance": 100 + 2 * STEPS[:12]}, "m", {"first_channel_m": 7}, 2, 100, "not the 7 of --first-channel"),
        ({"dx": 5, "distance": 100 + 10 * STEPS[:12]}, None, {}, 10, 100, "distances are in metres"),
        ({"dx_m": 5, "channel": 20 + 2 * STEPS[:12]}, None, {}, 10, 100, "a step of 2 is 10 m"),
        ({"distance": STEPS[:12]}, "channel number", {"spacing_m": 5}, 5, 0, "a step of 1 is 5 m"),
        ({"dx": 2}, None, {}, 2, 0, "'dx' means 2 m"),
        ({"dx": 2}, None, {"spacing_m": 5}, 5, 0, "first channel is at 0 m"),
        ({"dx_m": 2}, None, {"spacing_m": 5}, 2, 0, "not the 5 of --spacing"),
    ],
)
def test_a_unit_beats_an_option_and_an_option_beats_a_guess(axis, unit, options, spacing_m, first_m, said, tmp_path):
    found = daswatch.inspect(plain(tmp_path / "a.h5", unit and {"distance": unit}, **axis), rate_hz=200, **options)
    layout = found.recordings[0].layout
    assert (layout.spacing_m, layout.first_channel_m) == (spacing_m, first_m)
    assert said in " ".join(found.read_report.assumptions)


def test_channel_numbers_are_never_metres(tmp_path):
    with pytest.raises(daswatch.UsageError, match="pass --spacing"):
        daswatch.read(plain(tmp_path / "a.h5", channel=STEPS[:12]), rate_hz=200)


@pytest.mark.parametrize(
    ("times", "unit", "options"),
    [
        (5.0 * WITH_A_GAP, "ms", {"start": at(0)}),
        (5000 * WITH_A_GAP + 77, "microseconds", {"start": at(0), "rate_hz": 500}),
        (WITH_A_GAP / 200, None, {"start": at(0)}),
        (WITH_A_GAP / 200, None, {"name_time": "%H%M%S", "start": "2026-03-14"}),
        (5 * WITH_A_GAP, None, {"start": at(0), "rate_hz": 200}),
        (WITH_A_GAP, None, {"start": at(0), "rate_hz": 200}),
        (5 * WITH_A_GAP + 3_600_000, "milliseconds since 2026-03-14 09:00:00 +01:00", {}),
        (3600 + WITH_A_GAP / 200, "seconds since 2026-03-14 09:00:00 UTC+1", {}),
        (at(0).timestamp() + WITH_A_GAP / 200, "seconds since epoch", {}),
        (WITH_A_GAP / 200, "[s]", {"start": at(0)}),
        (round(at(0).timestamp()) * 1000 + 5 * WITH_A_GAP, None, {}),
        (np.array([at(k / 200).isoformat().encode() for k in WITH_A_GAP]), None, {}),
    ],
)
def test_a_time_axis_in_any_unit_shows_its_gap(times, unit, options, tmp_path):
    found = daswatch.inspect(plain(tmp_path / "090000.h5", unit and {"time": unit}, time=times), spacing_m=1, **options)
    (recording,) = found.recordings
    assert (recording.layout.rate_hz, recording.start, gaps_s(found)) == (200, at(0), [(4, 2)])


def test_an_axis_that_goes_on_from_file_to_file_shows_a_gap_and_one_that_starts_again_does_not(tmp_path):
    for k, first_s in enumerate([0, 8, 0]):
        plain(tmp_path / f"{k}.h5", {"time": "s"}, time=first_s + STEPS / 200)
    found = daswatch.inspect(tmp_path, spacing_m=1, start=at(0))
    assert gaps_s(found) == [(6, 2)] and found.recordings[0].end == at(20)


@given(st.sets(st.integers(1, 58), max_size=30), st.sampled_from([200, 625, 3217.8]))
def test_single_dropped_samples_are_gaps_and_leave_the_rate_alone(places, rate_hz):
    kept = np.delete(STEPS, [20 * place for place in places])
    stamps = Stamps.of(np.rint(kept * 1e6 / rate_hz).astype(int), "us")
    runs = with_times(array_header("array", np.zeros((len(kept), 2)), 0), stamps)
    assert len(runs) == len(places) + 1 and runs[0].rate_hz == pytest.approx(rate_hz, rel=2e-5)


@pytest.mark.parametrize(
    ("attributes", "options"),
    [
        ({"start_time": "20260314_100000"}, {}),
        ({"start_time": "2026/03/14 10:00:00", "fs": 1000}, {}),
        ({"start_time_utc": "2026-03-14T09:00:00"}, {}),
        ({"start_time": "unknown"}, {"start": at(0)}),
        ({"t0": 1e9}, {"start": at(0)}),
    ],
)
def test_a_start_in_an_attribute_counts_only_if_it_is_clear(attributes, options, tmp_path):
    with h5py.File(plain(tmp_path / "a.h5", time=STEPS / 200), "r+") as file:
        file.attrs.update(attributes)
    found = daswatch.read(tmp_path, spacing_m=1, timezone="Europe/Oslo", **options)
    assert (found.start, found.rate_hz) == (at(0), 200)


def test_a_rate_that_changes_within_a_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="rate changes"):
        daswatch.read(
            plain(tmp_path / "a.h5", time=at(0).timestamp() + np.cumsum(1 + (STEPS >= 600)) / 200), spacing_m=1
        )


def test_a_csv_s_dates_may_have_a_column_and_its_zone_a_heading(tmp_path):
    rows = (f"{at(k / 200):%d.%m.%Y;%H:%M:%S.%f};{k % 7};{k % 3}\n" for k in STEPS)
    (tmp_path / "a.csv").write_text("".join(["Date;Time (UTC);a;b\n", *rows]))
    assert daswatch.read(tmp_path, spacing_m=1, timezone="Europe/Oslo").start == at(0)


@pytest.mark.parametrize(
    ("heading", "row"), [("Sample,Zeit,a,b", "{0},{1:.3f}"), ("time,100 m,105 m", "{1:.3f}"), ("t (ms),a,b", '"{2:,}"')]
)
def test_a_csv_s_times_are_no_channel_whatever_they_are_called(heading, row, tmp_path):
    rows = (row.format(number, k / 200, 5 * k) + f",{k % 7},{k % 3}\n" for number, k in enumerate(WITH_A_GAP))
    (tmp_path / "a.csv").write_text("".join([heading, "\n", *rows]))
    found = daswatch.inspect(tmp_path, spacing_m=1, start=at(0))
    assert (found.recordings[0].layout.channels, gaps_s(found)) == (2, [(4, 2)])


def test_dropped_samples_show_among_stamps_that_jitter(tmp_path):
    times_s = (STEPS + STEPS // 100) / 200 + np.random.default_rng(0).uniform(-3e-4, 3e-4, len(STEPS))
    found = daswatch.inspect(plain(tmp_path / "a.h5", **{"axes/unix_time": at(0).timestamp() + times_s}), spacing_m=1)
    assert len(found.read_report.gaps) == 11


def test_one_late_stamp_is_no_gap():
    assert len(with_times(array_header("array", np.zeros((1200, 2)), 0), Stamps.of(STEPS + (STEPS == 9), "ms"))) == 1


@pytest.mark.parametrize("style", ["%d/%m/%Y %H:%M:%S", "%H:%M:%S.%f", "%M:%S.%f"])
def test_the_times_that_a_spreadsheet_leaves_in_a_csv(style, tmp_path):
    steps = np.arange(3000) + 400 * (np.arange(3000) >= 800)
    rows = (f"{at(k / 200):{style}},{k % 7},{k % 3}\n" for k in steps)
    (tmp_path / "a.csv").write_text("".join(["Time,a,b\n", *rows]))
    found = daswatch.inspect(tmp_path, spacing_m=1, start=at(0))
    assert (found.recordings[0].layout.rate_hz, gaps_s(found)) == (200, [(4, 2)])


@pytest.mark.parametrize("ticks_a_us", [1, 1000])
def test_prodml_s_stamps_go_before_its_end_time(ticks_a_us, tmp_path):
    writers.prodml(tmp_path / "a.h5", noise())
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        times = file["Acquisition/Raw[0]/RawDataTime"]
        times[:] = (times[0] + 5000 * WITH_A_GAP) * ticks_a_us
    found = daswatch.inspect(tmp_path)
    assert (found.recordings[0].layout.rate_hz, gaps_s(found)) == (200, [(4, 2)])


@pytest.mark.parametrize("are_kept", [False, True])
def test_optodas_s_missing_samples_are_a_gap_whether_or_not_their_rows_are_kept(are_kept, tmp_path):
    block = noise()
    samples = np.insert(block.samples, [800] * 400, 0, axis=0) if are_kept else block.samples
    writers.optodas(tmp_path / "a.hdf5", replace(block, samples=samples))
    with h5py.File(tmp_path / "a.hdf5", "r+") as file:
        file["header/missingSamples"] = np.arange(800.0, 1200)
    assert gaps_s(daswatch.inspect(tmp_path)) == [(4, 2)]
    np.testing.assert_array_equal(np.vstack([one.samples for one in daswatch.read_blocks(tmp_path)]), block.samples)


def test_a_clock_that_was_never_set_gives_way_to_the_next(tmp_path):
    writers.silixa_h5(tmp_path / "a.h5", noise())
    for clock, options in (("GPSTimeStamp", {}), ("CPUTimeStamp", {"start": at(0)})):
        with h5py.File(tmp_path / "a.h5", "r+") as file:
            file["Acoustic"].attrs[clock] = "01/01/1904 00:00:00.000 (UTC)"
        assert daswatch.read(tmp_path, **options).start == at(0)


@pytest.mark.parametrize(
    ("fields", "start"),
    [({"YearDataRecorded": 26}, at(0)), ({"TimeBaseCode": 1}, at(-3600)), ({"TimeBaseCode": 4}, at(0))],
)
def test_seg_y_s_short_years_and_local_time(fields, start, tmp_path):
    writers.segy(tmp_path / "a.sgy", noise(), **fields)
    assert daswatch.read(tmp_path, spacing_m=1, timezone="Europe/Oslo").start == start


@pytest.mark.parametrize(("stamp", "zone"), [("10:00:00", "UTC+1"), ("10:00:00", "CET"), ("09:00:00Z", "UTC+1")])
def test_ap_sensing_s_zone_and_spacing(stamp, zone, tmp_path):
    writers.ap_sensing(tmp_path / "a.hdf5", noise())
    with h5py.File(tmp_path / "a.hdf5", "r+") as file:
        del file["Metadata"]
        facts = {"Metadata/Timestamp": f"2026-03-14T{stamp}", "Metadata/Timezone": zone}
        writers.fill(file, facts | {"ProcessingServer/SpatialSampling": [2.4]})
    found = daswatch.read(tmp_path)
    assert (found.start, found.spacing_m) == (at(0), 2.4)


def test_a_far_year_is_read_and_an_impossible_one_refused(tmp_path):
    far = datetime(2300, 1, 1, tzinfo=UTC)
    path = plain(tmp_path / "a.h5", time=far.timestamp() + STEPS / 200)
    assert daswatch.detect(path, spacing_m=5).coverage.parts[0].recording.start == far
    with pytest.raises(InputError, match="which is no date"):
        daswatch.read(plain(path, {"time": "s"}, time=1e12 + STEPS / 200), spacing_m=5)


def test_older_febus_files_that_jitter_are_one_recording_and_a_lost_block_is_a_gap(tmp_path):
    block = noise(18)
    for k, late_s in enumerate([0, 0.012, -0.012]):
        writers.febus_old(tmp_path / f"{k}.h5", replace(block.cut(1200 * k, 1200 * (k + 1)), start=at(6 * k + late_s)))
    np.testing.assert_array_equal(daswatch.read(tmp_path).samples, block.samples)
    with h5py.File(tmp_path / "2.h5", "r+") as file:
        file["unit/Source1/time"][0, 3:] += 2
    ((start_s, lost_s),) = gaps_s(daswatch.inspect(tmp_path))
    assert (start_s, lost_s) == pytest.approx((15, 2), abs=0.03)


def test_febus_s_datasets_are_known_by_their_names(tmp_path):
    block = noise()
    writers.febus_old(path := tmp_path / "a.h5", block)
    with h5py.File(path, "r+") as file:
        zone = file["unit/Source1/Zone1"]
        zone["Strain [nStrain]"] = np.cumsum(block.samples / 200, axis=0, dtype=float).reshape(zone["SR"].shape)
        zone["PSD [dB re 1 nStrain|sqrt(Hz)]"] = zone["SR"][:]
    np.testing.assert_array_equal(daswatch.read(path).samples, block.samples)
    np.testing.assert_allclose(daswatch.read(path, key="Strain [nStrain]").samples[1:], block.samples[1:], atol=1e-6)
    with pytest.raises(InputError, match="not waveforms"):
        daswatch.read(path, key="PSD [dB re 1 nStrain|sqrt(Hz)]")


@pytest.mark.parametrize(
    ("description", "unit", "quantity"),
    [
        ("Integrated strain", "", "strain"),
        ("Calibrated strain", "nm/m", "strain"),
        ("Integrated strain rate", "", "strain"),
        ("StrainRate", "", "strain rate"),
        ("Calibrated phase", "rad/(s·m)", "strain rate"),
        ("Strain", "nStrain/s", "strain rate"),
        ("", "microstrain", "strain"),
        ("deformation", "m", "displacement"),
        ("deformation_rate", "m/s", "velocity"),
    ],
)
def test_what_the_samples_are(description, unit, quantity):
    assert Quantity.of(description, unit).value == quantity


@pytest.mark.parametrize(
    ("dtype", "unit"), [("i2", "rad * 2PI/2^16"), ("i4", "rad * 2PI/2^16"), ("i2", ""), ("u2", "")]
)
def test_phase_in_whole_numbers_is_unwrapped(dtype, unit, tmp_path):
    steps = np.rint(3000 * noise().samples + 500)
    wrapped = np.cumsum(steps, axis=0).astype(np.int64).astype(np.int16).astype(dtype)
    for k in range(2):
        writers.prodml(tmp_path / f"{k}.h5", replace(noise(), samples=wrapped, unit=unit).cut(600 * k, 600 * (k + 1)))
        with h5py.File(tmp_path / f"{k}.h5", "r+") as file:
            file["Acquisition/Raw[0]"].attrs["RawDescription"] = "Phase"
    np.testing.assert_array_equal(daswatch.read(tmp_path).samples[1:], 200 * steps[1:])


def test_a_file_for_each_channel_is_one_fibre_unless_one_is_missing(tmp_path):
    block = noise()
    for k, trace in enumerate(block.samples.T):
        scipy.io.wavfile.write(tmp_path / f"run3_ch{k}.wav", 200, trace)
    np.testing.assert_array_equal(daswatch.read(tmp_path, spacing_m=5).samples, block.samples)
    (tmp_path / "run3_ch4.wav").unlink()
    with pytest.raises(InputError, match=r"missing after \S*ch3\.wav"):
        daswatch.read(tmp_path, spacing_m=5)


def test_a_folder_for_each_channel_is_one_fibre(tmp_path):
    block = noise()
    for k, trace in enumerate(block.samples.T):
        (tmp_path / f"ch{k}").mkdir()
        scipy.io.wavfile.write(tmp_path / f"ch{k}" / "run.wav", 200, trace[: 1200 - k % 2])
    np.testing.assert_array_equal(daswatch.read(tmp_path, spacing_m=5).samples, block.samples[:-1])


def test_netcdf_s_packed_and_missing_values(tmp_path):
    array = writers.labelled(noise())
    array[3, 100:200] = np.nan
    packing = {"dtype": "i2", "scale_factor": 1e-3, "add_offset": 2, "_FillValue": -9999}
    array.to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding={"strain_rate": packing})
    np.testing.assert_allclose(daswatch.read(tmp_path).samples, array.values.T, atol=1e-3)


def test_an_undated_block_stays_undated_through_a_queue():
    queue = multiprocessing.Queue()
    for block in (daswatch.Block(np.zeros((4, 2)), 200, 1), replace(noise(), start=datetime(1970, 1, 1, tzinfo=UTC))):
        queue.put(block)
        assert (queue.get(timeout=30).start is UNDATED) == (block.start is UNDATED)

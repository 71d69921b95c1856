from datetime import UTC, datetime

import numpy as np
import pytest
import writers
from helpers import assert_same_events, at, noise, threats

import daswatch
from daswatch import InputError, UsageError

LAYOUT = {"rate_hz": 200, "spacing_m": 2}


def starts(folder, names, duration_s=10, **read_options):
    for k, name in enumerate(names):
        np.save(folder / name, noise(duration_s, seed=k).samples)
    return [datetime.fromisoformat(row["start"]) for row in daswatch.inspect(folder, **LAYOUT, **read_options).files()]


def test_every_assumption_is_printed(tmp_path, run):
    np.savez(tmp_path / "a.npz", strain=noise().samples)
    said = run("detect", tmp_path, "--rate", 200, "--spacing", 2).err
    assert all(words in said for words in ("'strain'", "rows are samples", "first channel is at 0 m", "1970-01-01"))


def test_several_arrays_need_a_key(tmp_path):
    np.savez(tmp_path / "a.npz", raw=noise().samples, filtered=noise(seed=1).samples)
    with pytest.raises(UsageError, match=r"--key with one of raw \(1200, 12\), filtered"):
        daswatch.read(tmp_path / "a.npz", **LAYOUT)
    np.testing.assert_array_equal(
        daswatch.read(tmp_path / "a.npz", key="filtered", **LAYOUT).samples, noise(seed=1).samples
    )


def test_names_give_times_wherever_the_pattern_is(tmp_path):
    names = ["north_20260314_100010_v2.npy", "north_20260314_100000_v2.npy"]
    assert starts(tmp_path, names, name_time="%Y%m%d_%H%M%S", timezone="Europe/Warsaw") == [at(0), at(10)]


def test_a_run_that_crosses_midnight_rolls_over(tmp_path):
    found = starts(tmp_path, ["235950.npy", "000000.npy"], name_time="%H%M%S", start="2026-03-14")
    assert found == [datetime(2026, 3, 14, 23, 59, 50, tzinfo=UTC), datetime(2026, 3, 15, tzinfo=UTC)]


def test_names_in_whole_seconds_do_not_break_a_recording(tmp_path):
    found = starts(
        tmp_path, ["090000.npy", "090002.npy", "090005.npy", "090007.npy"], 2.5, name_time="%H%M%S", start="2026-03-14"
    )
    assert found == [at(0), at(2.5), at(5), at(7.5)]


def test_an_hour_that_the_clocks_repeat_is_refused(tmp_path):
    with pytest.raises(InputError, match="ambiguous"):
        starts(tmp_path, ["20261025_023000.npy"], name_time="%Y%m%d_%H%M%S", timezone="Europe/Warsaw")


def test_the_file_wins_over_an_option_and_says_so(tmp_path):
    writers.prodml(tmp_path / "a.h5", noise())
    result = daswatch.inspect(tmp_path, rate_hz=500)
    assert result.files()[0]["rate_hz"] == 200 and "not the 500 of --rate" in result.read_report.assumptions[0]


@pytest.mark.parametrize(
    "read_options",
    [
        {"rate_hz": 0},
        {"rate_hz": 2e5},
        {"spacing_m": np.nan},
        {"spacing_m": 16_000},
        {"rate": 200},
        {"rate_hz": "200"},
        {"vectors": True},
        {"axes": "x,y"},
        {"start": "noon"},
        {"timezone": "Mars"},
    ],
)
def test_senseless_options_are_wrong_usage(read_options):
    with pytest.raises(UsageError):
        daswatch.read(noise(), **read_options)


@pytest.mark.parametrize(
    "array", [np.zeros(9), np.zeros((3, 3, 3)), np.zeros((3, 3), complex), np.zeros((0, 3)), np.array([["a"]])]
)
def test_arrays_that_are_no_waveforms_are_refused(array, tmp_path):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=r"a\.npy: holds"):
        daswatch.read(tmp_path / "a.npy", **LAYOUT)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3\n4,5.25,-6\n-7,8,0.5\n",
        "\ufeffSite A;;\r\n\r\nch 1;ch 2;ch 3\r\n1,5;-2;3\r\n4;5,25;-6\r\n;;\r\n-7;8;0,5",
        "time\ta\tb\tc\n0\t1.5\t-2\t3\n0.005\t4\t5.25\t-6\n0.01\t-7\t8\t0.5\n",
        ",0,1,2\n0,1.5,-2,3\n1,4,5.25,-6\n2,-7,8,0.5\n",
        "a,b,c,time_s,note\n1.5,-2,3,0,wet\n4,5.25,-6,0.1,\n-7,8,0.5,0.3,dry\n",
        "0,1,2\n1.5,-2,3\n4,5.25,-6\n-7,8,0.5\n",
        '# comment\n"1.5","-2","3",\n"4","5.25","-6",\n"-7","8","0.5",\n',
        "1.5,\u22122,3\r4,5.25,-6\r-7,8,0.5\rTotal,11.25,-2.5\r",
        " 1.5  -2  3\n 4  5.25  -6\n-7  8  0.5\n",
    ],
)
def test_csv_as_people_save_it(text, tmp_path):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8", newline="")
    assert daswatch.read(tmp_path / "a.csv", **LAYOUT).samples.tolist() == [[1.5, -2, 3], [4, 5.25, -6], [-7, 8, 0.5]]


@pytest.mark.parametrize("text", ["a,b,c\n1,#DIV/0!,3\n4,5,6\n", "1,2 3,3\n4,5,6\n"])
def test_a_csv_cell_that_is_no_number_is_named(text, tmp_path):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=r"row 1 of the samples: .* is not a number"):
        daswatch.read(tmp_path / "a.csv", **LAYOUT)


def test_dascore_patches_and_spools(recording, expected):
    import dascore

    assert_same_events(threats(daswatch.detect(writers.patch(recording))), expected)
    spool = dascore.spool([writers.patch(recording.cut(4000)), writers.patch(recording.cut(0, 4000))])
    assert_same_events(threats(daswatch.detect(spool)), expected)
    with pytest.raises(InputError, match="waveforms"):
        daswatch.detect(writers.patch(noise()).dft("time"))


def long_csv(path, change):
    """Of 150 s at 100 Hz, so that it is read in several slices."""
    values = np.random.default_rng(0).normal(0, 50, (15_000, 6)).round(2)
    rows = [[f"{value:.2f}" for value in row] for row in values]
    change(rows)
    path.write_text("".join(";".join(row) + "\n" for row in rows))
    return values


def test_a_row_with_a_cell_too_many_is_refused_but_a_note_beside_one_is_not(tmp_path):
    long_csv(tmp_path / "a.csv", lambda rows: rows[9000].insert(2, "1.50"))
    with pytest.raises(InputError, match="row 9001 of the samples has 7 values, not 6"):
        daswatch.read(tmp_path / "a.csv", rate_hz=100, spacing_m=4)
    values = long_csv(tmp_path / "b.csv", lambda rows: rows[9000].append("a lorry"))
    np.testing.assert_allclose(daswatch.read(tmp_path / "b.csv", rate_hz=100, spacing_m=4).samples, values)


def test_a_file_that_fails_part_of_the_way_says_how_much_was_used(tmp_path):
    long_csv(tmp_path / "a.csv", lambda rows: rows[9000].__setitem__(2, "oops"))
    with pytest.warns(daswatch.DaswatchWarning, match="row 9001 .* only 60 s of 150 s were used"):
        assert len(list(daswatch.read_blocks(tmp_path / "a.csv", rate_hz=100, spacing_m=4))) == 1


def test_rows_of_whole_numbers_may_come_before_those_with_decimals(tmp_path, monkeypatch):
    monkeypatch.setattr("daswatch.io.formats.text.PART_BYTES", 1)  # so that threads share it
    values = long_csv(tmp_path / "a.csv", lambda rows: rows.__setitem__(slice(1500), [["0"] * 6] * 1500))
    values[:1500] = 0
    np.testing.assert_allclose(daswatch.read(tmp_path / "a.csv", rate_hz=100, spacing_m=4).samples, values)

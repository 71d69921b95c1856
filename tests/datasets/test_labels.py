from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import writers
from helpers import at, noise
from hypothesis import given
from hypothesis import strategies as st

import daswatch
from daswatch import InputError, Label
from daswatch.datasets.labels import read_labels
from daswatch.datasets.sheets import Sheet
from daswatch.datasets.targets import FULL, UNLABELLED, background_of, draw_targets, target_shape
from daswatch.features.grid import FeatureSpec
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import open_recordings
from daswatch.io.tables import numbers
from daswatch.training.data.site_data import SiteData

HEADER = "file,class,start,end,position_m,end_position_m\n"
CLEAN = [("footsteps", at(12.5), at(48), 1200, 1255.5), ("digging", at(70), at(110), 1500, 1500)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for k, name in enumerate(["a.h5", "=b.h5"]):
        writers.prodml(folder / name, replace(noise(60, 100, 100, 20, 0, seed=k), start=at(60 * k)))
    return folder, open_recordings(folder, ReadOptions(), ReadReport())


def read(site, text, name="labels.csv", **read_options):
    folder, recordings = site
    if text is not None:
        (folder / name).write_text(text, encoding="utf-8", newline="")
    (labels,) = read_labels(folder / name, recordings, ReadOptions(**read_options), ReadReport()).values()
    return [(one.label, one.start, one.end, one.position_m, one.end_position_m) for one in labels]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.h5,footsteps,12.5,48.0,1200,1255.5\na.h5,digging,2026-03-14T09:01:10Z,2026-03-14T09:01:50Z,1500,\n",
        HEADER + "a.h5,footsteps,12.5,48,1200,1255.5\n'=b.h5,digging,10,50,1500\na.h5,footsteps,12.5,48,1200,1255.5\n",
        "\ufeffStaged walks;;\r\n;;\r\n Notes; CLASS ;File;Start;End;Position (m);End position (m)\r\n"
        "wet;Footsteps ;C:\\data\\A.H5;12,5;48;1.200;1 255,5\r\n;;;;;;\r\n;DIGGING;;2026-03-14 "
        "09:01:10;2026-03-14 09:01:50;1500 m;\r\n",
        "class\tstart\tend\tposition_m\tend_position_m\nfootsteps\t2026-03-14T10:00:12.5+01:00\t14/03/2026 "
        "09:00:48\t1200\t1255.5\n"
        "digging\t3/14/2026 9:01:10 AM\t2026-03-14 04:01:50 UTC-05:00\t1,500\tn/a\n",
    ],
)
def test_tables_as_people_save_them_give_the_same_labels(text, site):
    assert read(site, text) == CLEAN


def test_times_without_a_zone_follow_the_timezone_option(site):
    assert read(site, HEADER + ",digging,2026-03-14 10:01:10,10:01:50,1500\n", timezone="Europe/Warsaw") == CLEAN[1:]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",digging,03/04/2026 09:01:10,03/04/2026 09:01:50,1500", "outside the recording"),
        (",digging,14/03/2026 09:01,14/03/2026 09:02,1500", "with seconds"),
        (",digging,2026-03-14 09:01:10 XYZ,2026-03-14 09:01:50 XYZ,1500", "not a time"),
        (",digging,2026-03-15T09:01:10Z,2026-03-15T09:01:50Z,1500", "outside the recording"),
        ("a.h5,digging,10,50000,1500", "outside the recording"),
        ("a.h5,digging,10,50,9000", "outside the fibre"),
        ("c.h5,digging,10,50,1500", "not among the recordings"),
        ("a.h5,digging,50,10,1500", "not after its start"),
        ("a.h5,diging,10,50,1500", "almost 'digging'"),
        ("a.h5,digging,10,50,", "needs position_m"),
        ("a.h5,,10,50,1500", "no class"),
        ("a.h5,digging,10,50,far", "not a number"),
        ("a.h5,digging,10,5,50,5,1500,5", "does not fit the header"),
    ],
)
def test_a_row_that_cannot_be_used_is_named_by_number(row, cause, site):
    with pytest.raises(InputError, match=f"row 4.*{cause}"):
        read(site, f"{HEADER}a.h5,footsteps,1,2,3\n\n{row}\n")


def test_a_number_that_could_be_read_two_ways_is_refused(site):
    with pytest.raises(InputError, match=r"row 2.*could be a decimal"):
        read(site, "file;class;start;end;position_m\na.h5;digging;10;50;1.500\n")


def test_a_bare_background_row_covers_its_file(site):
    assert read(site, HEADER + "=b.h5,background,,,,\n") == [("background", at(60), at(120), 990, 990)]


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl"])
def test_a_written_table_reads_back_and_holds_no_formula(name, site):
    daswatch.write_table(site[0] / name, [Label("=sum(a1)", at(61), at(70), -5.5, 20, file="=b.h5")])
    assert read(site, None, name) == [("=sum(a1)", at(61), at(70), -5.5, 20)]
    assert name.endswith("jsonl") or "'=b.h5,'=sum(a1)" in (site[0] / name).read_text()


def test_a_written_position_with_three_decimals_is_not_taken_for_thousands(site):
    daswatch.write_table(site[0] / "labels.csv", [Label("digging", at(10), at(20), 1.125, 12.375)])
    assert read(site, None, "labels.csv") == [("digging", at(10), at(20), 1.125, 12.375)]


def placed(site, labels, **read_options):
    found = SiteData.open([site[0] / "a.h5", site[0] / "=b.h5"], labels, ReadOptions(**read_options)).all_labels
    return [(one.label, one.start, one.end, one.position_m, one.end_position_m) for one in found]


def naive(time_s):
    return at(time_s).replace(tzinfo=None)


@pytest.mark.parametrize(
    "label",
    [
        Label("digging", naive(3610), naive(3620), 12.5, 12.5),
        Label("digging", at(10), at(20), np.float32(12.5), None, np.int64(8)),
        Label("digging", np.datetime64(naive(10), "ns"), np.datetime64(naive(20), "s"), 12.5, np.nan, np.nan),
        Label(np.str_("digging"), "2026-03-14T09:00:10Z", "2026-03-14 10:00:20", 12.5, 12.5),
        Label("digging", 10, np.float32(20), 12.5, 12.5, file=Path("a.h5")),
        Label("digging", timedelta(seconds=10), np.timedelta64(20_000, "ms"), 12.5, 12.5, file=None),
    ],
)
def test_a_list_of_labels_reads_as_its_table_does(label, site, tmp_path):
    wanted = [("digging", at(10), at(20), 12.5, 12.5)]
    assert placed(site, [label], timezone="Europe/Berlin") == wanted
    daswatch.write_table(tmp_path / "labels.csv", [label])
    assert placed(site, tmp_path / "labels.csv", timezone="Europe/Berlin") == wanted


def test_a_bare_background_label_covers_everything(site):
    assert placed(site, [Label("background", None, None, None, None)]) == [("background", at(0), at(120), 990, 990)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": date(2026, 3, 14)}, "start must be a datetime"),
        ({"start": np.datetime64("NaT", "s")}, "needs start"),
        ({"end": "soon"}, "row 1: 'soon'"),
        ({"position_m": [1, 2]}, "position_m must be a number"),
        ({"position_m": np.inf}, "row 1"),
        ({"label": None}, "no class"),
    ],
)
def test_a_label_that_makes_no_sense_is_refused_with_its_cause(changes, message, site):
    with pytest.raises(daswatch.DaswatchError, match=message):
        placed(site, [replace(Label("digging", at(10), at(20), 5, 5), **changes)])


@given(
    st.integers(-(10**9), 10**9),
    st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\u00a0", ","), ("'", ".")]),
)
def test_numbers_in_any_convention(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
    assert numbers.number(text, None) == hundredths / 100


def test_only_labels_make_fibre_known(tmp_path):
    sheet = Sheet.write(tmp_path / "a.levels", [noise(20, 100, 100, 6.4, 0)], FeatureSpec())
    dig, targets = Label("digging", at(5), at(10), 323, 323), np.empty(target_shape(sheet, 3), np.uint8)
    classes, threats = ("digging", "hammering", "vehicle"), ("digging", "hammering")

    def drawn(labels, listed):
        draw_targets(sheet, labels, classes, threats, listed, targets)
        return [targets[row, cell].tolist() for row, cell in ((35, 50), (35, 45), (35, 10), (80, 50))]

    assert drawn([dig], {"digging"}) == [[FULL, 0, UNLABELLED], [0, 0, UNLABELLED], [UNLABELLED] * 3, [UNLABELLED] * 3]
    assert drawn([dig, background_of(sheet)], {"digging"}) == [[FULL, 0, UNLABELLED]] + [[0, 0, UNLABELLED]] * 3
    assert drawn([background_of(sheet), dig], {"digging", "vehicle"}) == [[FULL, 0, 0]] + [[0, 0, 0]] * 3

"""Label tables as they are kept in the field. Each row is a dig at 1,500 m."""

from dataclasses import replace
from datetime import datetime, time, timedelta

import pytest
import xlsxwriter
from helpers import at, noise
from hypothesis import given
from hypothesis import strategies as st

from daswatch import InputError
from daswatch.datasets.labels import read_labels
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import open_recordings
from daswatch.io.tables.sheets import decoded

HEADER = "class,start,end,position_m\n"
DAY_S = 86_400
MARCH_5_S = -9 * DAY_S
MAY_3_S = 50 * DAY_S
BEFORE_MIDNIGHT_S = 15 * 3600 - 120


def read(path, text=None, starts_s=(0,), **options):
    """Against recordings of six minutes and 2 km. Gives the labels, and what was said of the table."""
    if text is not None:
        path.write_text(text, encoding="utf-8")
    blocks = [replace(noise(360, 100, 1, 20, 0), start=at(start_s)) for start_s in starts_s]
    read_report = ReadReport()
    labels = read_labels(
        path, open_recordings(blocks, ReadOptions(), ReadReport()), ReadOptions(**options), read_report
    )
    return [label for own in labels.values() for label in own], " ".join(read_report.notes)


@pytest.mark.parametrize(
    ("text", "starts_s", "start_s"),
    [
        ("date," + HEADER + "2026-03-15,digging,09:01:10,09:01:50,1500", (0, DAY_S), DAY_S + 70),
        ("Date," + HEADER + "15.03.2026,digging,9:01:10 AM,9:01:50 AM,1500", (0, DAY_S), DAY_S + 70),
        (HEADER + "digging,23:59:40,00:00:20,1500", (BEFORE_MIDNIGHT_S,), BEFORE_MIDNIGHT_S + 100),
        (HEADER + "digging,05/03/2026 09:01:10,05/03/2026 09:01:50,1500", (MARCH_5_S,), MARCH_5_S + 70),
        (HEADER + "digging,05/03/2026 09:01:10,05/03/2026 09:01:50,1500", (MAY_3_S,), MAY_3_S + 70),
        (HEADER + "digging,0:01:10,0:01:50,1500", (0,), 70),
        (HEADER + "digging,1:10,1:50,1500", (0,), 70),
        ("class,time,duration,position_m\ndigging,09:01:10,40,1500", (0,), 70),
        (HEADER + ",min,min,km\ndigging,1.16666667,1.83333333,1.5", (0,), 70),
        ("class,begin,stop,from_m\ndigging,09:01:10,09:01:50,1500", (0,), 70),
    ],
)
def test_the_recordings_settle_when_a_row_was(text, starts_s, start_s, tmp_path):
    (label,), _ = read(tmp_path / "a.csv", text, starts_s)
    assert (label.start, label.duration_s, label.position_m) == (at(start_s), 40, 1500)


@pytest.mark.parametrize(
    "text",
    [
        "class,Start (UTC),End (UTC),position_m\ndigging,2026-03-14 09:01:10,2026-03-14 09:01:50,1500",
        "class,start_utc,end,position_m\ndigging,09:01:10,09:01:50,1500",
        "class,Start [GMT+2],End [GMT+2],position_m\ndigging,11:01:10,11:01:50,1500",
        "class,Start (local),End (local),position_m\ndigging,10:01:10,10:01:50,1500",
        "class,Start (UTC),End (local),position_m\ndigging,09:01:10,10:01:50,1500",
        "class,Start (UTC),end,position_m,timezone\ndigging,09:01:10,09:01:50,1500,Asia/Tokyo",
        HEADER + ",UTC,UTC,m\ndigging,09:01:10,09:01:50,1500",
        "timezone," + HEADER + "Europe/London,digging,09:01:10,09:01:50,1500",
    ],
)
def test_a_zone_in_the_table_goes_before_the_option(text, tmp_path):
    (label,), _ = read(tmp_path / "a.csv", text, timezone="Europe/Oslo")
    assert (label.start, label.end) == (at(70), at(110))


@pytest.mark.parametrize(
    ("text", "starts_s", "cause"),
    [
        (HEADER + "digging,09:01:10,09:01:50,1500", (0, DAY_S), "could begin at"),
        (HEADER + "background,09:01:10,09:01:50,", (0, DAY_S), "could begin at"),
        (HEADER + "digging,05/03/2026 09:01:10,05/03/2026 09:01:50,1500", (MARCH_5_S, MAY_3_S), "could begin at"),
        (HEADER + "digging,00:01:10,00:01:50,1500", (BEFORE_MIDNIGHT_S,), "could begin at"),
        (HEADER + "digging,09:01:50,09:01:10,1500", (0,), "not after its start"),
        (HEADER + "digging,9:01,9:02,1500", (0,), "with seconds"),
        (HEADER + "digging,09:01:10,09:01:50,1.500", (0,), "thousands mark"),
        (HEADER + "digging,46095.37581,46095.37627,1500", (0,), "number for a date"),
        (HEADER + "digging,09:01,11:20,1500", (0,), "with seconds"),
        ("class,start,duration,position_m\ndigging,70,2m,1500", (0,), "not a number of seconds"),
        ("date," + HEADER + "2026-03-15,digging,70,110,1500", (0,), "not its date"),
        (HEADER + "foot step,09:01:10,09:01:50,1500", (0,), "almost 'footsteps'"),
        ("class,von,bis,position_m\nbackground,09:01:10,09:01:50,", (0,), "if the column 'von' holds that"),
        ("class,start,end,metres\ndigging,09:01:10,09:01:50,1500", (0,), "passed over the column 'metres'"),
    ],
)
def test_what_the_recordings_do_not_settle_is_refused(text, starts_s, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.csv", text, starts_s)


def test_a_background_row_with_a_date_covers_only_that_day(tmp_path):
    (label,), _ = read(tmp_path / "a.csv", "date," + HEADER + "2026-03-15,background,,,", (0, DAY_S))
    assert label.start == at(DAY_S)


def test_a_note_is_not_taken_for_the_extent_of_background(tmp_path):
    assert read(tmp_path / "a.csv", "file,class,notes\n,background,2nd pass")[0][0].duration_s == 360


def test_every_column_and_row_that_is_passed_over_is_named(tmp_path):
    rows = [
        "foot steps,70,110,1500,1560,wet,",
        "fibre_cut,70,110,900,,,",
        "# lunch",
        "back ground\0,,,,,,",
        "Total,,,2400,,,",
    ]
    labels, said = read(tmp_path / "a.csv", "\n".join(["class,start,end,position_m,to_m,Ground,empty", *rows]))
    assert [(label.label, label.end_position_m) for label in labels] == [("background", 990), ("footsteps", 1560)]
    assert all(words in said for words in ("column 'Ground'", "row 3, for a fault", "rows 4, 6, for a remark"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_what_excel_saves_as_text(encoding, tmp_path):
    (tmp_path / "a.csv").write_text("class;start;end;position_m\r\nSnøfres;70;110;1500\r\n", encoding)
    assert read(tmp_path / "a.csv")[0][0].label == "snøfres"


@given(st.text("abc ,;\n019°′″±µøłé€中", min_size=1))  # noqa: RUF001
def test_utf_8_is_never_taken_for_anything_else(text):
    assert decoded(text.encode()) == text


@pytest.mark.parametrize(
    ("start", "end", "style"),
    [
        (
            datetime.fromisoformat("2026-03-14 09:01:10"),
            datetime.fromisoformat("2026-03-14 09:01:50"),
            "dd/mm/yy hh:mm",
        ),
        (time(9, 1, 10), time(9, 1, 50), "hh:mm:ss"),
        (timedelta(seconds=70), timedelta(seconds=110), "[h]:mm:ss"),
        (70, 110, "0"),
    ],
)
def test_a_workbook(start, end, style, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Staged digs")
        sheet = book.add_worksheet("Log")
        sheet.write_row(2, 1, HEADER.strip().split(","))
        sheet.write_row(3, 1, ["digging", start, end], book.add_format({"num_format": style}))
        sheet.write(3, 4, 1.234)
    (label,), _ = read(tmp_path / "a.xlsx")
    assert (label.start, label.end, label.position_m) == (at(70), at(110), 1.234)

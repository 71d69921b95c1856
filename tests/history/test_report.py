import json
import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import at
from sites import site_file

import daswatch
from daswatch.alarms.alarm import Alarm, Change
from daswatch.alarms.life_cycle import Happening
from daswatch.cover.findings import Reason
from daswatch.cover.ledger import Entry
from daswatch.history.watch import watch_of
from daswatch.site.added_works import AddedWorks
from daswatch.store.batch import Batch, LoggedChange
from daswatch.store.period import COVER
from daswatch.store.store import Store

HOUR_S = 3600


@pytest.mark.parametrize("seed", range(20))
def test_later_rows_of_the_ledger_correct_earlier_ones(seed):
    rng = np.random.default_rng(seed)
    painted = np.zeros((40, 20), bool)
    rows = [("", "no_data", 0, 600, 0, 40, "", None)]
    for _ in range(30):
        (start, end), (first, stop) = (np.sort(rng.choice(size + 1, 2, replace=False)) for size in painted.shape)
        state = rng.choice(["examined", "masked", "cut", "deaf"])
        painted[start:end, first:stop] = state in ("examined", "masked")
        rows.append(("", state, 30.0 * first, 30.0 * stop, start, end, "", None))
    watch = watch_of(pd.DataFrame(rows, columns=COVER), 5, 45, [])
    assert watch.watched_area == pytest.approx(30 * painted[5:].sum())
    assert sum(outage.area for outage in watch.outages) == pytest.approx(watch.whole_area - watch.watched_area)


def alarm_changes(id, label, time_s, place_m, *responses):
    alarm = Alarm(
        id=id, label=label, start=at(time_s), end=at(time_s), position_m=place_m, severity="high", zone="<i>Path"
    )
    for happening, after_s in ((Happening.OPENED, 0), *responses, (Happening.ENDED, 99)):
        alarm = alarm.after(happening, at(time_s + after_s))
        yield Change(
            alarm, happening.change, at(time_s + after_s), "Ola", "<script>" * (happening is Happening.CLOSED_AS_REAL)
        )


def test_a_report_tells_what_was_watched_what_alarmed_and_what_was_silenced(tmp_path, run):
    batch = Batch()
    for reason, span, first_h, last_h in [
        (Reason.IGNORED, (0, 100), 0, 9),
        (Reason.EXAMINED, (100, 1100), 0, 9),
        (Reason.CUT, (600, 1100), 2, 4),
        (Reason.NO_DATA, (100, 1100), 5, 6),
        (Reason.EXAMINED, (100, 1100), 5, 6),  # the file came late
    ]:
        batch.add_cover("", Entry(reason, span, at(first_h * HOUR_S).timestamp(), at(last_h * HOUR_S).timestamp()))
    for k in range(12):
        batch.changes += alarm_changes(f"w{k}", "footsteps", 20 * k, 300 + k, (Happening.CLOSED_AS_FALSE, 30))
    batch.changes += alarm_changes("d", "digging", 5000, 900, (Happening.CLOSED_AS_REAL, 60))
    batch.changes += alarm_changes("m", "machinery", 9000, 700)
    place = {"fibre": None, "from_m": 0, "to_m": 50, "from_kp": None, "to_kp": None, "classes": ["digging"]}
    batch.works["1"] = AddedWorks(
        id="1", reason="Pump", start=at(0), end=at(60), shelved=True, by="Ola", added=at(0), **place
    )
    batch.logged.append(LoggedChange(at(10).timestamp(), "Ola", "works", "added shelved spot 1"))
    with Store(tmp_path / "north.db", write=True) as store:
        store.database.open()
        store.record(batch)

    site = site_file(tmp_path, 'timezone = "Europe/Oslo"')
    period = ["--since", "2026-03-14T10:00:00", "--until", "2026-03-14T20:00:00"]
    for name in ("shift.json", "shift.html"):
        assert "80.00%" in run("report", site, *period, "--out", tmp_path / name).err
    report = json.loads((tmp_path / "shift.json").read_text())
    assert [(one["state"], one["km_hours"]) for one in report["outages"]] == [("cut", 1), ("no_record", 1)]
    assert [
        (row["class"], row["real"], row["false_alarm"], row["unanswered"]) for row in report["by_zone_and_class"]
    ] == [("digging", 1, 0, 0), ("footsteps", 0, 12, 0), ("machinery", 0, 0, 1)]
    (spot,) = report["nuisance_spots"]
    assert (spot["from_m"], spot["false_alarms"]) == (300, 12) and "Mute footsteps" in spot["mend"]
    answers = report["time_to_acknowledge"]
    assert (answers["median_s"], answers["longest_s"], answers["never"]) == (30, 60, 1)
    assert [flood["alarms"] for flood in report["floods"]] == [12] and report["waiting"][0]["id"] == "m"
    page = (tmp_path / "shift.html").read_text()
    assert "Shelved: Pump" in page and "Added shelved spot" in page and "2026-03-14 12:00:00" in page
    assert "<script>" not in page and "<i>Path" not in page


def test_a_store_with_no_ledger_is_never_reported_as_watched(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "stored" / "1" / "north.db", tmp_path)
    report = daswatch.report(site_file(tmp_path), at(0) - timedelta(days=999), out=tmp_path / "all.html")
    assert report["watched_share"] == 0 and report["alarms"] and report["outages"][0]["state"] == "no_record"
    with pytest.raises(daswatch.UsageError, match="before"):
        daswatch.report(site_file(tmp_path), "2026-03-15", "2026-03-14")


def test_fibre_that_comes_to_be_ignored_is_not_lost_and_what_is_accepted_as_noisy_is_told():
    rows = [("examined", 0, 1000, 0, 1), ("ignored", 500, 1000, 1, 10), ("noisy", 0, 500, 1, 10)]
    watch = watch_of(pd.DataFrame([("", *row, "", None) for row in rows], columns=COVER), 0, 10, [])
    assert (watch.watched_area, watch.whole_area, watch.noisy_area) == (5500, 5500, 4500)

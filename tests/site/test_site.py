import json
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sites import classes, site_file, stored

from daswatch.monitor.service import Monitor
from daswatch.site.file import load_site
from daswatch.site.schedule import Hours

SOURCE = '[source]\nfolder = "in"\n'
ZONE = '[[zones]]\nname = "Yard"\nfrom_m = 10\nto_m = 90\n'
EAST = '[[fibres]]\nname = "east"\nsource = { folder = "in" }\n'
HOOK = '[[outputs]]\nwebhook = "http://127.0.0.1:1/x"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "source: is missing"),
        ('modle = "x"\n' + SOURCE, "has no key 'modle'; did you mean model?"),
        ('model = "nowhere"\n' + SOURCE, "model: "),
        ('route = "nowhere.geojson"\n' + SOURCE, "route: "),
        ('timezone = "Mars/Olympus"\n' + SOURCE, "timezone: 'Mars/Olympus' is unknown"),
        ('[source]\nfolder = "nowhere"', "source.folder: "),
        ('[source]\nfolder = "."', "store: must lie outside"),
        ('[source]\nreplay = "nowhere"', "source.replay: "),
        ('[source]\noptodas = "127.0.0.1:3333"', "source.optodas: must be an address"),
        (SOURCE + 'replay = "in"', "source: needs exactly one of"),
        (SOURCE + 'axes = "sideways"', "source.axes: must be"),
        (SOURCE + ZONE.replace("90", "5"), "zones[1]: to_m (5) must be above from_m"),
        (SOURCE + ZONE.replace("90", '"far"'), "zones[1].to_m: should be a valid number"),
        (SOURCE + ZONE + ZONE + 'alarm_on = ["diging"]', "zones[2].alarm_on: the model has no class 'diging'"),
        (SOURCE + ZONE + 'mute = ["walkers"]', "zones[1].mute: the model has no class 'walkers'"),
        (SOURCE.replace('"in"', r'"C:\Users\das"'), "put a Windows path in single quotes"),
        (SOURCE.replace('"in"', r'"D:\temp\new"'), "source.folder: holds a tab or a line break; a backslash"),
        (SOURCE + ZONE + 'severity = "awful"', "zones[1].severity: should be"),
        (SOURCE + ZONE + 'schedule = ["Mon 25:00-26:00"]', "zones[1].schedule[1]: "),
        (SOURCE + ZONE + 'schedule = ["Mon"]', "timezone: is needed"),
        (SOURCE + ZONE.replace("[[zones]]", "[zones]"), "zones: must be a list"),
        (SOURCE + HOOK + 'secret_env = "NOT_SET_ANYWHERE"', "outputs[1].secret_env: names an environment variable"),
        (SOURCE + HOOK + 'secret = "hunter2"', "did you mean secret_env?"),
        (SOURCE + HOOK.replace("//", "//me:hunter2@"), "outputs[1].webhook: must not hold"),
        (SOURCE + HOOK + 'topic = "a"', "outputs[1]: topic is not a key of webhook"),
        (SOURCE + '[[outputs]]\nemail = "smtp://127.0.0.1"', "email needs from and to"),
        (SOURCE + "[console]\nport = 99999", "console.port: "),
        ("[source", "is not TOML"),
        (SOURCE + EAST, "source: with [[fibres]], each fibre gives its own"),
        (EAST + EAST, "fibres[2].name: 'east' is already"),
        (EAST + EAST.replace("east", "west"), "fibres[2].source: would also read the samples of 'east'"),
        (EAST + '[[fibres]]\nname = "west"', "fibres[2].source: is missing"),
        (EAST + 'route = "nowhere.csv"', "fibres[1].route: "),
        (EAST + "from_m = 9\nto_m = 5", "fibres[1]: to_m (5) must be above"),
        (EAST + '[[fibres]]\nname = "west"\n' + ZONE, "zones[1].fibre: must be one of east, west"),
        (SOURCE + ZONE + 'fibre = "east"', "zones[1].fibre: must be left out"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(run, tmp_path, text, said):
    (tmp_path / "in").mkdir()
    outcome = run("monitor", site_file(tmp_path, text))
    assert outcome.status == 2 and said in outcome.err and "hunter2" not in outcome.err
    assert not (tmp_path / "north.db").exists()


def test_a_check_lists_what_is_silent_and_questions_slips(run, tmp_path):
    (tmp_path / "in").mkdir()
    track = '[[zones]]\nname = "[b]Track"\nfrom_m = 1.200\nto_m = 1.900\nschedule = "18:00-06:00"\nmute = "footsteps"\n'
    works = (
        '[[works]]\nclasses = "digging"\nfrom_m = 0\nto_m = 9\nstart = 2026-03-14T07:00:00\nend = 2226-03-14T17:00:00'
    )
    clean = run("monitor", site_file(tmp_path, SOURCE + ZONE), "--check")
    assert "high for all threats" in clean.out and clean.err.strip().endswith("no mistakes found.")
    outcome = run("monitor", site_file(tmp_path, f'timezone = "Europe/Oslo"\n{SOURCE}{ZONE}{track}{works}'), "--check")
    assert outcome.status == 0 and "3 questions" in outcome.err
    for said in ("[b]Track", "muted for footsteps, unknown", "works silence digging, unknown", "2026-03-14 07:00 CET"):
        assert said in outcome.out
    for asked in ("zones[2] is only 0.7 m long", "works[1] lasts for 73,048 days", "zones[2] mutes footsteps"):
        assert asked in outcome.err


def test_a_name_that_says_it_is_in_utc_is(tmp_path):
    site = load_site(site_file(tmp_path, f'timezone = "Europe/Oslo"\n{SOURCE}name_time = "%Y%m%dT%H%M%SZ"'))
    assert "timezone" not in site.read_options


def test_a_file_from_notepad_reads_and_its_paths_are_beside_it(tmp_path):
    (path := tmp_path / "s.toml").write_bytes(b"\xef\xbb\xbf" + (SOURCE + ZONE).replace("\n", "\r\n").encode())
    site = load_site(path)
    assert (site.source.folder, site.store, site.zones[0].to_m) == (tmp_path / "in", tmp_path / "s.db", 90)


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("Mon-Fri 18:00-06:00", ["03-13 23:00", "03-14 05:59"], ["03-14 06:00", "03-14 19:00", "03-16 05:00"]),
        ("saturday, Sun", ["03-14 00:00", "03-15 23:59"], ["03-13 23:59", "03-16 00:00"]),
        ("Fri-Mon 8:00-24:00", ["03-16 23:59"], ["03-17 09:00", "03-15 07:00"]),
    ],
)
def test_hours_that_pass_midnight_belong_to_the_day_they_start(text, inside, outside):
    held = [datetime.fromisoformat(f"2026-{time}") in Hours.parse(text) for time in inside + outside]
    assert held == [True] * len(inside) + [False] * len(outside)


@pytest.mark.parametrize(("own", "hour"), [("", 16), ('timezone = "utc"', 17)])
@pytest.mark.parametrize("command", ["detect", "monitor"])
def test_times_in_names_are_the_sites_unless_the_source_says(command, own, hour, recording, tmp_path, run):
    """Read as UTC, this file falls into the works."""
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in" / "20260314_173000.npy", recording.samples)
    site = site_file(
        tmp_path,
        'timezone = "europe/OSLO"\n'
        '[[works]]\nclasses = "hammering"\nfrom_m = 0\nto_m = 99\n'
        "start = 2026-03-14T18:00:00\nend = 2026-03-14T22:00:00\n"
        f'[source]\nreplay = "in"\nspeed = inf\nrate_hz = 200\nspacing_m = 3.2\nname_time = "%Y%m%d_%H%M%S"\n{own}',
    )
    if command == "detect":
        run("detect", tmp_path / "in", "--site", site, "--out", tmp_path / "a.jsonl")
        rows = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    else:
        with Monitor(load_site(site)) as monitor:
            monitor.run()
        rows = stored(tmp_path)
    assert {row["start"][:16] for row in rows} == {f"2026-03-14T{hour}:30"}
    assert ("hammering" in classes(rows)) == (hour == 16)


@given(st.text(max_size=20))
def test_any_text_is_hours_or_a_clear_refusal(text):
    try:
        assert 0 < Hours.parse(text).minutes <= 1440
    except ValueError as error:
        assert "is not" in str(error) or "has an hour" in str(error)

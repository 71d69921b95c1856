import hashlib
import json
import shlex

import pytest
from sites import site_file, write_files

import daswatch
from daswatch.training.scoring.bounds import binomial_lower, counted_share, trials_to_reach

SITE = """route = "route.csv"
timezone = "Europe/Oslo"
zones = [
  {name = "<b>Yard", from_m = 0, to_m = 100},
  {name = "Path", from_m = 150, to_m = 260, mute = "footsteps"},
  {name = "Shed", from_m = 290, to_m = 310},
]
"""
HAMMERING = "hammering,2026-03-14 10:00:12,2026-03-14 10:00:40"
WALKER = "footsteps,2026-03-14 10:00:16,2026-03-14 10:00:44"


@pytest.fixture
def evaluate(tmp_path, recording, run):
    (tmp_path / "route.csv").write_text("distance_m,lat,lon,kp\n0,60,10,4\n1000,60.009,10,5\n")
    write_files(tmp_path / "day", recording, 25)
    site = site_file(tmp_path, SITE)

    def evaluate(log, *options):
        (tmp_path / "trials.csv").write_text(log)
        return run("evaluate", tmp_path / "day", "--labels", tmp_path / "trials.csv", "--site", site, *options)

    return evaluate


def test_the_bounds_are_exact():
    assert binomial_lower(29, 29) == pytest.approx(0.05 ** (1 / 29)) and binomial_lower(0, 5) == 0
    assert [trials_to_reach(0.9, *tried) for tried in ((0, 0), (29, 29), (28, 28), (9, 10))] == [29, 0, 1, 36]
    assert counted_share(2, 2) == "2 of 2 (100.0%), so at least 22.3% (95%)"


@pytest.mark.parametrize(
    "log",
    [
        f"class,start,end,position_m,end_position_m\n{HAMMERING},60,\n{WALKER},190,229\n",
        f"Class;Start;End;KP;End KP\n{HAMMERING.replace(',', ';')};4+060;\n{WALKER.replace(',', ';')};4,19;4,229\n",
        f"class,start,end,lat,lon,end_lat,end_lon\n{HAMMERING},60.00054,10.0001,,\n{WALKER},60.00171,10,60.00206,10\n",
    ],
)
def test_alarms_are_scored_by_zone_wherever_the_log_puts_them(evaluate, log):
    summary = json.loads(evaluate(log, "--json").out)
    assert [(row["zone"], row["trials"], row["found"], row["lower_95"]) for row in summary["zones"]] == [
        ("<b>Yard", 1, 1, pytest.approx(0.05)),
        ("Path", 1, 0, 0),
        ("Shed", 0, 0, 0),
    ]
    assert summary["not_tried"] == ["Shed"] and not summary["passed"] and "muted" in summary["missed"][0]["why"]
    assert summary["all"]["median_error_m"] < 4 and 0 < summary["all"]["median_delay_s"] < 15


def test_the_page_can_be_made_again_and_an_alarm_with_no_trial_is_a_nuisance(evaluate, tmp_path, run):
    log = f"class,start,end,position_m\n{WALKER.replace('footsteps', 'cutting')},300\n"
    summary = json.loads(evaluate(log, "--json", "--report", tmp_path / "page.html").out)
    page = (tmp_path / "page.html").read_text()
    assert (summary["all"]["trials"], summary["all"]["found"], summary["nuisances"][0]["class"]) == (1, 0, "hammering")
    assert hashlib.sha256((tmp_path / "site.toml").read_bytes()).hexdigest() in page
    assert "<b>Yard" not in page and "&lt;b&gt;Yard" in page and page.count("data:image/jpeg") == 1
    assert json.loads(run(*shlex.split(summary["command"])[1:], "--json").out) == summary


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("9.5,,", "passes its kilometre posts"),
        (",61,10", "within 100 m"),
        (",,", "needs a place"),
        ("4.9,,", "outside the fibre"),
    ],
)
def test_a_trial_that_cannot_be_placed_is_named(evaluate, row, said):
    outcome = evaluate(f"class,start,end,kp,latitude,longitude\n{HAMMERING},{row}\n")
    assert outcome.status == 1 and "row 2" in outcome.err and said in outcome.err


def test_a_walk_that_alarms_elsewhere_is_missed_in_a_zone_that_mutes_it(evaluate, tmp_path):
    gap = '{name = "Gap", from_m = 191, to_m = 205, mute = "footsteps"}'
    site_file(tmp_path, f'zones = [{gap}, {{name = "Gate", from_m = 205, to_m = 260}}]')
    summary = json.loads(
        evaluate(f"class,start,end,position_m,end_position_m\n{WALKER.replace(' 10:', ' 09:')},190,229", "--json").out
    )
    assert [(row["zone"], row["trials"], row["found"]) for row in summary["zones"]] == [("Gap", 1, 0), ("Gate", 1, 1)]
    assert summary["missed"][0]["why"] == "it alarmed, but not in Gap"


def test_a_site_cannot_pass_by_a_trick_and_its_files_are_never_written_over(evaluate, tmp_path):
    log = f"class,start,end,position_m\n{HAMMERING},60\n"
    assert "rows 2 and 3" in evaluate(f"{log}{HAMMERING},70\n").err
    assert "one of its threats" in evaluate(log, "--harmless", "hammering").err
    for name in ("trials.csv", "site.toml", "route.csv"):
        assert "choose another name" in evaluate(log, "--report", tmp_path / name).err
    site_file(tmp_path, 'timezone = "Europe/Oslo"\nfibres = [{name = "east"}, {name = "west"}]')
    summary = json.loads(evaluate(log, "--fibre", "east", "--requirement", 0.01, "--json").out)
    assert summary["all"]["passed"] and not summary["passed"] and summary["objections"] == ["fibre west was not tried"]


def test_threats_of_a_class_that_the_model_lacks_count(tmp_path, recording):
    write_files(tmp_path / "day", recording, 50)
    rows = ["hammering,12,40,60", "cutting,15,40,130", "cutting,15,40,300"]
    (tmp_path / "labels.csv").write_text("\n".join(["class,start,end,position_m", *rows]))
    with pytest.warns(daswatch.DaswatchWarning):
        events = daswatch.evaluate(tmp_path / "day", tmp_path / "labels.csv")["events"]
    assert (events["threats"], events["found"]) == (3, pytest.approx(1 / 3))

"""One alarm for ground that two passes of fibre share."""

import random
from dataclasses import replace

import pytest
from helpers import at
from sites import site_file

from daswatch import Event
from daswatch.alarms.echoes import Echoes
from daswatch.alarms.faults import Fault
from daswatch.alarms.life_cycle import Happening
from daswatch.alarms.tracker import AlarmTracker
from daswatch.cover.findings import Finding, Reason
from daswatch.cover.ledger import Part
from daswatch.engine.stand_ins import StandIns
from daswatch.site import review
from daswatch.site.file import load_site
from daswatch.site.ground import SharedGround
from daswatch.site.rules import Rules
from daswatch.site.stretches import Works
from daswatch.types import THREATS

# `a` runs 1 km north and comes back. `b` has 100 m of slack, follows `a` for 600 m, and turns east.
ROUTE = """fibre,distance_m,lat,lon
a,0,60,10
a,1000,60.009,10
a,2000,60,10
b,100,60,10
b,700,60.0054,10
b,1200,60.0054,10.009
"""
SITE = """fibres = [{name = "a", route = "route.csv"}, {name = "b", route = "route.csv"}]
zones = [{name = "Yard", fibre = "b", from_m = 580, to_m = 620, severity = "critical"}]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trench")
    (folder / "route.csv").write_text(ROUTE)
    return load_site(site_file(folder, SITE))


class Trench:
    def __init__(self, site, stored=()):
        self.changes = []
        echoes = Echoes()
        self.trackers = {}
        for fibre in site.fibres:
            own = [alarm for alarm in stored if alarm.fibre == fibre.name]
            self.trackers[fibre.name] = AlarmTracker(Rules(site, fibre, THREATS, THREATS), "", self.changes.append, own)
            echoes.add(self.trackers[fibre.name])

    def hear(self, fibre, *events):
        before = len(self.changes)
        self.trackers[fibre].hear(events, [])
        self.trackers[fibre].end_all_but({event.id for event in events})
        return [change.what for change in self.changes[before:]]

    def respond(self, happening, id="own"):
        self.trackers["a"].tell(self.alarms[id], happening, "Ola")

    @property
    def alarms(self):
        return {id: alarm for tracker in self.trackers.values() for id, alarm in tracker.alarms.items()}


def event(id, from_m, until_s, to_m=None, label="digging", since_s=0):
    return Event(label, at(since_s), at(until_s), from_m, to_m or from_m, id=id, score=0.9, opened=at(since_s))


@pytest.mark.parametrize("seed", range(20))
def test_one_dig_is_one_alarm_in_whatever_order_its_passes_hear_it(site, seed):
    rng = random.Random(seed)
    ground_m = rng.uniform(20, 450)
    places_m = {"a": [ground_m, 2000 - ground_m], "b": [ground_m + 100]}
    heard = {
        fibre: [
            event(f"{fibre}{k}", place_m + rng.uniform(-5, 5), 0, label=rng.choice(THREATS[1:4]))
            for k, place_m in enumerate(own)
        ]
        for fibre, own in places_m.items()
    }
    trench = Trench(site)
    clocks_s = dict.fromkeys(heard, 4)
    while running := [fibre for fibre, time_s in clocks_s.items() if time_s < 120]:
        fibre = rng.choice(running)
        for _ in range(rng.randint(1, 15)):  # a file
            clocks_s[fibre] += 2
            trench.hear(fibre, *(replace(one, end=at(min(clocks_s[fibre], 120))) for one in heard[fibre]))
        if clocks_s[fibre] >= 120:
            trench.hear(fibre)
    (alarm,) = trench.alarms.values()
    assert not alarm.ongoing and alarm.end >= at(110) and len(alarm.echoes) == 2


def test_an_echo_gives_its_zone_and_two_digs_stay_two(site):
    trench = Trench(site)
    trench.hear("a", event("own", 500, 5))
    assert trench.hear("b", event("echo", 601, 5)) == ["escalated"]
    assert (trench.alarms["own"].zone, trench.alarms["own"].position_m) == ("Yard", 500)
    assert trench.hear("b", event("echo", 601, 9), event("second", 626, 9)) == ["opened"]
    assert trench.hear("a", event("own", 500, 9), event("second's", 525, 9)) == []
    assert sorted(trench.alarms) == ["own", "second"]


@pytest.mark.parametrize("is_silent", [False, True])
def test_when_its_own_fibre_is_lost_the_echo_carries_the_alarm(site, is_silent):
    trench = Trench(site)
    trench.hear("a", own := event("own", 200, 5, label="footsteps"))
    trench.hear("b", event("echo", 310, 5, label="footsteps"))
    if is_silent:
        trench.trackers["a"].set_faults(["data_loss"], [Fault("data_loss", own.end, own.end, "silent")])
    else:
        assert trench.hear("a") == []
    for time_s in range(10, 110, 10):
        trench.hear("b", event("echo", 310, time_s, 310 + time_s, "footsteps"))
    alarm = trench.alarms["own"]
    assert alarm.ongoing and alarm.end_position_m == pytest.approx(300, abs=8) and "echo" not in trench.alarms


def test_a_walker_who_leaves_the_shared_trench_gets_an_alarm_on_the_fibre_that_he_follows(site):
    trench = Trench(site)
    trench.hear("a", event("own", 580, 5, label="footsteps"))
    trench.hear("b", event("echo", 680, 5, label="footsteps"))
    trench.hear("a")
    for time_s in range(10, 90, 5):
        trench.hear("b", event("echo", 680, time_s, 680 + time_s, "footsteps"))
    assert trench.alarms["echo"].end_position_m == 765 and trench.hear("a") == ["ended"]


@pytest.mark.parametrize(
    ("label", "response", "since_s"),
    [
        ("footsteps", Happening.ACKNOWLEDGED, 0),
        ("digging", Happening.CLOSED_AS_FALSE, 40),
        ("digging", Happening.ACKNOWLEDGED, 40),
    ],
)
def test_a_verdict_covers_nothing_worse_or_new_on_another_pass(site, label, response, since_s):
    trench = Trench(site)
    trench.hear("a", event("own", 200, 5, label=label))
    trench.respond(response)
    if since_s:
        trench.hear("a")
    assert trench.hear("b", event("echo", 300, since_s + 6, since_s=since_s)) in (["opened"], ["reopened"])


@pytest.mark.parametrize(
    ("label", "response", "place_m"),
    [("machinery", Happening.CLOSED_AS_FALSE, 308), ("digging", Happening.ACKNOWLEDGED, 325)],
)
def test_new_work_that_only_the_other_pass_hears_does_not_hide_behind_an_answer(site, label, response, place_m):
    trench = Trench(site)
    trench.hear("a", event("own", 200, 300, label=label))
    trench.respond(response)
    assert trench.hear("b", event("dig", place_m, 305, since_s=300)) == ["opened"]


def test_a_dig_beside_a_loiterer_is_named(site):
    trench = Trench(site)
    for time_s in (5, 20):
        trench.hear("a", event("own", 200, time_s, label="footsteps"))
        trench.hear("b", event("dig", 305, time_s))
    assert sorted(alarm.label for alarm in trench.alarms.values()) == ["digging", "footsteps"]


def test_works_over_shared_ground_end_the_one_alarm_and_open_it_again(site):
    trench = Trench(site)
    works = Works(from_m=0, to_m=400, classes="digging", start=at(10), end=at(60))
    for name, tracker in trench.trackers.items():
        tracker.rules = Rules(site.model_copy(update={"works": [works]}), site.fibre(name), THREATS, THREATS)
    for time_s in (5, 15, 25, 65, 75):
        trench.hear("a", event("own", 200, time_s))
        trench.hear("b", event("echo", 300, time_s))
    assert [(change.alarm.id, change.what) for change in trench.changes] == [
        ("own", what) for what in ("opened", "ended", "reopened")
    ]


def test_a_zone_on_one_pass_only_is_questioned_and_has_no_stand_in(site):
    rules = [Rules(site, fibre, THREATS, THREATS) for fibre in site.fibres]
    stand_ins = StandIns(SharedGround({one.fibre.name: one.route for one in rules}))
    stand_ins.heard["a"] = [(0, 2000)]
    assert "zones[1] shares its ground with" in next(review.shared_ground_doubts(rules, stand_ins.ground))
    assert stand_ins.left_unwatched("b", (580, 620), {"a": []}) == [(580, 620)]
    assert stand_ins.left_unwatched("b", (580, 620), {"a": [(480, 520)]}) == []


def test_a_restart_raises_nothing_twice(site):
    before = Trench(site)
    before.hear("a", event("own", 200, 5), event("back", 1800, 5))
    before.hear("b", event("echo", 300, 5))
    after = Trench(site, before.alarms.values())
    assert after.hear("b", event("echo", 300, 9)) == after.hear("a", event("own", 200, 9), event("back", 1800, 9)) == []


def test_the_ledger_says_only_of_shared_ground_that_it_is_still_watched(site):
    def parts(*stretches):
        return [Part((from_m, to_m), Finding(reason, from_m, to_m, 0)) for reason, from_m, to_m in stretches]

    stand_ins = StandIns(SharedGround({fibre.name: site.route_of(fibre) for fibre in site.fibres}))
    cut = parts((Reason.EXAMINED, 0, 300), (Reason.CUT, 300, 2000))
    assert [(part.span, part.watched_from) for part in stand_ins.mark("a", cut)][1:] == [
        ((300, pytest.approx(1700, abs=6)), None),
        ((pytest.approx(1700, abs=6), 2000), "this fibre, 2 to 300 m"),
    ]
    stand_ins.mark("b", parts((Reason.EXAMINED, 100, 1200)))
    assert [part.span for part in stand_ins.mark("a", cut) if not part.watched_from][1:] == [
        (pytest.approx(600, abs=6), pytest.approx(1400, abs=6))
    ]

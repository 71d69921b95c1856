"""What the bundled model must do. `benchmarks/accuracy.py` measures the same on more data.

Each test takes a range of seeds on which nothing was tuned, and asserts a rate a little under the measured one.
"""

import numpy as np
import pytest
from helpers import STREET, noise, real_passes, threats
from scipy.stats import poisson
from street_grids import scores_on_every_grid

import daswatch
from daswatch.simulation import trials
from daswatch.simulation.activities import ACTIVITIES
from daswatch.simulation.corpus import HELD_OUT, trial_scene
from daswatch.simulation.scene import add_threats
from daswatch.simulation.threats import plan_threats
from daswatch.training.scoring.event_scores import EventScores, score_events
from daswatch.types import THREATS


@pytest.fixture(scope="module")
def model():
    return daswatch.load_model()


def seeds(count):
    return range(800_000, 800_000 + count)


def detect(scene, model):
    detector = daswatch.Detector(model)
    return [event for block in scene.blocks() for event in detector.push(block)] + detector.flush()


def scores_on(scenes, model):
    scores = (score_events(detect(scene, model), scene.labels, THREATS, scene.km_hours) for scene in scenes)
    return sum(scores, EventScores())


def test_threats_on_unseen_sites_are_found_named_and_placed(model):
    summary = scores_on(map(trial_scene, seeds(25)), model).summary()
    assert summary["found"] >= 0.88 and summary["named"] >= 0.86 and summary["median_error_m"] <= 2
    assert summary["repeats"] <= 0.05 and summary["nuisances"] <= poisson.ppf(0.99, 6.1 * summary["km_hours"])


@pytest.mark.parametrize("activity", [name for name in ACTIVITIES if name not in HELD_OUT])
@pytest.mark.slow
def test_each_activity_is_found(activity, model):
    assert scores_on((trials.one_threat(seed, activity) for seed in seeds(10)), model).found >= 8


@pytest.mark.slow
def test_activities_that_were_never_trained_on_are_found(model):
    scores = scores_on((trials.one_threat(seed, name) for name in HELD_OUT for seed in seeds(10)), model)
    assert scores.found >= 0.8 * len(scores.outcomes)
    assert "unknown" in {outcome.events[0].label for outcome in scores.outcomes if outcome.found}


@pytest.mark.parametrize(("strength_db", "share"), [(3, 0.66), (6, 0.8)])
@pytest.mark.slow
def test_faint_threats_are_found(strength_db, share, model):
    usual = ("walking", "digging", "hammering", "excavator")
    scenes = (trials.one_threat(seed, usual[seed % 4], (strength_db, strength_db)) for seed in seeds(48))
    assert scores_on(scenes, model).found >= share * 48


@pytest.mark.parametrize(("activity", "lasting_s", "within_s"), [("crossing", 4, 5), ("digging", 30, 15)])
def test_alarms_come_in_time(activity, lasting_s, within_s, model):
    scores = scores_on((trials.one_threat(seed, activity, (20, 20), lasting_s) for seed in seeds(20)), model)
    assert sum(outcome.named and outcome.delay_s <= within_s for outcome in scores.outcomes) >= 17


def test_a_slow_dig_alarms_by_its_fifth_strike(model):
    in_time = 0
    for seed in seeds(20):
        scene = trials.one_threat(seed, "slow digging")
        (outcome,) = scores_on([scene], model).outcomes
        in_time += outcome.named and outcome.delay_s <= scene.staged[0].blows_s[:5][-1] - trials.START_S
    assert in_time >= 16


@pytest.mark.parametrize(
    ("name", "sites", "most"), [("gate", 40, 0), ("motor", 20, 2), ("train", 10, 1), ("storm", 10, 1)]
)
def test_what_is_harmless_does_not_alarm(name, sites, most, model):
    assert sum(bool(threats(detect(trials.HARMLESS[name](seed), model))) for seed in seeds(sites)) <= most


def test_one_vehicle_is_one_event(model):
    labels = [[event.label for event in detect(trials.one_vehicle(seed), model)] for seed in seeds(30)]
    assert labels.count(["vehicle"]) >= 25


@pytest.mark.slow
def test_twelve_minutes_of_machinery_from_the_first_sample_is_one_event(model):
    whole = 0
    for seed in seeds(12):
        events = threats(detect(trials.long_machinery(seed), model))
        events = [event for event in events if abs(event.position_m - trials.MIDDLE_M) < 30]
        whole += [event.label for event in events] == ["machinery"] and events[0].duration_s > 0.9 * 720
    assert whole >= 9


@pytest.mark.parametrize(("rate_hz", "spacing_m"), [(100, 10), (200, 1), (5000, 40)])
def test_noise_raises_nothing(rate_hz, spacing_m):
    assert daswatch.detect(noise(40, 100, rate_hz, spacing_m)) == []


def test_loud_steady_channels_raise_no_threat(samples):
    assert threats(daswatch.detect(samples / "vendors" / "prodml_2.0.h5")) == []


def test_the_real_street_has_walkers_and_traffic_and_nothing_else(samples):
    events = daswatch.detect(samples / "street", **STREET)
    scores = score_events(events, real_passes(samples), THREATS, 0)
    assert sum(outcome.named for outcome in scores.outcomes) >= 3 and len(scores.nuisances) <= 1
    assert {event.label for event in events} == {"footsteps", "vehicle"}
    assert 60 < sum(event.label == "vehicle" for event in events) < 140


def test_the_real_street_gives_few_false_events_however_it_lies_on_the_grid(samples):
    scores = scores_on_every_grid(samples)
    assert sum(outcome.named for outcome in scores.outcomes) >= 21  # of 32
    assert len(scores.nuisances) <= 17 and {event.label for event in scores.nuisances} <= {"footsteps"}


def test_threats_added_to_the_real_street_are_found(samples):
    street = daswatch.read(samples / "street", rate_hz=625, spacing_m=5.1065)
    scores = EventScores()
    for seed in range(100, 104):
        staged = plan_threats(np.random.default_rng(seed), street.layout, 600, 8, (16, 16), (30, 45))
        labels = [threat.as_label(street.start, 600) for threat in staged]
        scores += score_events(daswatch.detect(add_threats(street, staged, seed)), labels, THREATS, 0)
    assert scores.summary()["found"] >= 0.84

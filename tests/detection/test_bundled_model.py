"""What the bundled model must do. `benchmarks/accuracy.py` measures the same on more data."""

import numpy as np
import pytest
from helpers import noise, threats

import daswatch
from daswatch.simulation.corpus import trial_scene
from daswatch.simulation.scene import Scene, Threat, add_threats, plan_threats
from daswatch.simulation.site import Site
from daswatch.training.event_scores import EventScores, score_events
from daswatch.types import THREATS, Layout

STREET = {"rate_hz": 625, "spacing_m": 5.1065, "name_time": "%H%M%S"}


def detect(scene):
    detector = daswatch.Detector()
    return [event for block in scene.blocks() for event in detector.push(block)] + detector.flush()


def test_threats_on_unseen_sites_are_found_named_and_placed():
    scenes = [trial_scene(seed) for seed in range(800_000, 800_012)]
    summary = sum(
        (score_events(detect(scene), scene.labels, THREATS, 0.03) for scene in scenes), EventScores()
    ).summary()
    assert summary["found"] >= 0.9 and summary["named"] >= 0.75 and summary["median_error_m"] <= 6
    assert summary["repeats"] <= 0.1 and summary["nuisances"] <= 1


@pytest.mark.parametrize("seed", [2, 4])
def test_twelve_minutes_of_machinery_from_the_first_sample_is_one_event(seed):
    site = Site.draw(810_000 + seed, Layout(200, 6, 70), headway_s=40)
    (event,) = threats(detect(Scene(site, seed, 720, [Threat("machinery", -5, 725, 200, 18)])))
    assert event.label == "machinery" and event.duration_s > 690 and abs(event.position_m - 200) < 12


@pytest.mark.parametrize(("rate_hz", "spacing_m"), [(100, 10), (200, 1), (5000, 40)])
def test_noise_raises_nothing(rate_hz, spacing_m):
    assert daswatch.detect(noise(40, 100, rate_hz, spacing_m)) == []


def test_loud_steady_channels_raise_no_threat(samples):
    assert threats(daswatch.detect(samples / "vendors" / "prodml_2.0.h5")) == []


def test_the_real_street_is_traffic(samples):
    events = daswatch.detect(samples / "street", **STREET)
    assert sum(event.label == "vehicle" for event in events) > 40
    assert sum(event.label != "footsteps" for event in threats(events)) <= 1
    assert sum(event.duration_s for event in events if event.label == "footsteps") < 120


def test_threats_added_to_the_real_street_are_found(samples):
    street = daswatch.read(samples / "street", rate_hz=625, spacing_m=5.1065)
    staged = plan_threats(np.random.default_rng(100), street.layout, 600, 8, (16, 16), (30, 45))
    labels = [threat.as_label(street.start, 600) for threat in staged]
    assert (
        score_events(daswatch.detect(add_threats(street, staged, 100)), labels, THREATS, 0).summary()["found"] >= 2 / 3
    )

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from helpers import threats

import daswatch
from daswatch.detection.scoring import Scores
from daswatch.detection.second_stage import scheduler
from daswatch.detection.suspect_places import SuspectPlaces
from daswatch.detection.tracking import EventFinder
from daswatch.io.reading import join_blocks
from daswatch.models.model import BUNDLED, Advice, Thresholds
from daswatch.simulation import trials
from daswatch.types import THREATS


def heard(block, model, size=None, judge=None):
    detector, events, size = daswatch.Detector(model), [], size or len(block.samples)
    if judge:
        detector.analyst = replace(detector.analyst, classifier=judge)
    for first in range(0, len(block.samples), size):
        events += detector.push(block.cut(first, first + size))
        if size == 1000:
            saved, detector = detector.save_state(), daswatch.Detector(model)
            detector.restore_state(saved)
    return sorted(threats(events + detector.flush()), key=lambda event: event.start)


@pytest.fixture(scope="module")
def model():
    return daswatch.load_model().with_second_opinion(True)


def test_the_bundled_model_has_both_stages_in_under_3_mb(model):
    assert model.second.classes == (*model.threats, "background")
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 3e6


@pytest.mark.parametrize("size", [37, 1000])
def test_its_scores_depend_on_neither_blocks_nor_restarts(recording, model, size):
    events = heard(recording, model)
    assert [max(one.second_stage, key=one.second_stage.get) for one in events] == ["hammering", "footsteps"]
    assert [one.second_stage for one in heard(recording, model, size)] == [
        pytest.approx(one.second_stage, abs=0.01) for one in events
    ]
    assert [one.offset_m for one in heard(recording, model, size)] == [one.offset_m for one in events]


def always(name):
    scores = np.array([one == name for one in (*THREATS, "background")], float)
    return lambda heard: np.tile(scores, (len(heard), 1))


def test_it_can_rename_an_event_and_reject_a_candidate_but_not_an_alarm(recording, model):
    assert [one.label for one in heard(recording, replace(model, advice=Advice(True, 2)), judge=always("digging"))] == [
        "digging"
    ] * 2
    assert len(heard(recording, model, judge=always("background"))) == 2
    alike = tuple(replace(kind, evidence_factor=1) for kind in model.classes)
    slow = replace(model, classes=alike, threat_thresholds=Thresholds(0.6, 130), advice=Advice(True))
    assert heard(recording, slow) and not heard(recording, slow, judge=always("background"))


def test_a_doubtful_machine_waits_for_an_opinion_and_alarms_if_none_can_be_given(model):
    block = join_blocks(trials.one_threat(800_000, "excavator", (20, 20), 50).blocks())
    (at_once,) = heard(block, model.with_second_opinion(False))
    never_clear = replace(model, advice=replace(model.advice, clear=1))
    assert heard(block, never_clear, judge=always("background")) == []
    for judge in (always("machinery"), lambda heard: None):
        (waited,) = heard(block, never_clear, judge=judge)
        assert waited.start == at_once.start and 0 < (waited.opened - at_once.opened).total_seconds() < 11
    always_clear = replace(model, advice=replace(model.advice, clear=0.5))
    assert [one.opened for one in heard(block, always_clear, judge=always("background"))] == [at_once.opened]


@pytest.mark.parametrize("ending", ["the end", "a long gap", "quiet"])
def test_a_machine_that_waits_for_an_opinion_is_not_lost_when_its_sound_stops(model, ending):
    block = join_blocks(trials.one_threat(800_000, "excavator", (20, 20), 50).blocks())
    (at_once,) = heard(block, model.with_second_opinion(False))
    stop = round(((at_once.opened - block.start).total_seconds() + 0.5) * block.rate_hz)
    quiet = block.cut(0, round(13 * block.rate_hz))
    after = block.cut(0, stop).end + timedelta(seconds=60 if ending == "a long gap" else 0)
    detector = daswatch.Detector(replace(model, advice=replace(model.advice, clear=1)))
    detector.analyst = replace(detector.analyst, classifier=always("machinery"))
    events = detector.push(block.cut(0, stop))
    assert not threats(detector.active)
    for repeat in range(0 if ending == "the end" else 3):
        events += detector.push(replace(quiet, start=after + timedelta(seconds=13 * repeat)))
    (event,) = threats(events + detector.flush())
    assert (event.label, event.start) == ("machinery", at_once.start)


def test_a_candidate_that_is_doubted_does_not_alarm_when_the_recording_ends(model):
    block = join_blocks(trials.one_threat(800_000, "excavator", (20, 20), 50).blocks())
    never_clear = replace(model, advice=replace(model.advice, clear=1))
    for end_s in (33, 38, 47):
        assert heard(block.cut(0, round(end_s * block.rate_hz)), never_clear, judge=always("background")) == []


def test_a_flank_that_waits_does_not_become_an_event_when_the_recording_ends(model):
    tracker = EventFinder(model, np.arange(0, 300, 6.4), (0, 300)).trackers[0]
    values = np.zeros((80, 47, len(model.output_names)), np.float32)
    for output in (model.gate, model.names.index("machinery")):
        values[:, 20, output] = 0.99
        values[20:, 26, output] = 0.75
    times_s = 0.4 * np.arange(80)
    assert tracker.push(Scores(times_s[:22], values[:22])) == []
    tracker.await_opinion(1, 100)
    assert tracker.push(Scores(times_s[22:], values[22:])) == []
    assert np.isfinite(tracker.tracks["ready_s"][1])
    assert [event.position_m for event in tracker.flush()] == [128]


def test_a_place_is_suspect_until_a_better_opinion_or_for_ten_minutes():
    suspects = SuspectPlaces()
    for time_s, (place_m, is_suspect) in enumerate([(100, True), (200, True), (103, True), (198, False)]):
        suspects.note(place_m, time_s, is_suspect)
    suspects.forget_old(590)
    assert suspects.places_m.tolist() == [103]
    suspects.forget_old(610)
    assert not len(suspects.places_m)


def test_a_storm_gets_only_so_many_verdicts(recording, model):
    storm, asked = replace(recording, samples=np.tile(recording.samples, 12)), []
    events = heard(storm, model, judge=lambda heard: asked.append(len(heard)))
    assert len(events) == 24 and max(asked) == scheduler.MOST_A_TURN and len(asked) <= 25

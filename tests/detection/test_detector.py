from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from helpers import assert_same_events, at, noise, threats
from hypothesis import given, settings
from hypothesis import strategies as st

import daswatch
from daswatch import Block, Detector


def run(blocks, detector=None):
    detector = detector or Detector()
    return [event for block in blocks for event in detector.push(block)] + detector.flush()


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(1, 9999), max_size=60, unique=True))
def test_any_cut_gives_the_same_events(cuts, recording, expected):
    found = threats(run(recording.cut(a, b) for a, b in pairwise([0, *sorted(cuts), 10_000])))
    assert_same_events(found, expected)
    assert {event.id for event in found} == {event.id for event in expected}


def test_blocks_of_20_ms_in_a_reused_buffer_and_without_times(recording):
    buffer = np.empty((4, 100), np.float32)

    def blocks():
        for first in range(0, 10_000, 4):
            buffer[:] = recording.samples[first : first + 4]
            yield Block(buffer, 200, 3.2)

    assert_same_events(run(blocks()), run([Block(recording.samples, 200, 3.2)]))


def test_open_events_show_early_and_keep_their_id(recording, expected):
    detector = Detector()
    assert detector.push(recording.cut(0, 200 * 24)) == []
    assert {event.id for event in threats(detector.active)} == {event.id for event in expected}


@pytest.mark.parametrize("cut", [3, 1001, 5003])
def test_a_restored_detector_goes_on_exactly(cut, recording):
    first, second = Detector(), Detector()
    before = first.push(recording.cut(0, cut))
    second.restore_state(first.save_state())
    assert second.active == first.active
    assert before + run([recording.cut(cut)], second) == before + run([recording.cut(cut)], first) != []
    np.testing.assert_array_equal(second.health.fault_s, first.health.fault_s)


def test_a_state_from_another_model_or_a_damaged_one_is_refused():
    detector = Detector()
    detector.push(noise())
    other = replace(detector.model, threat_thresholds=replace(detector.model.threat_thresholds, evidence=99))
    with pytest.raises(daswatch.ModelError, match="another model"):
        Detector(other).restore_state(detector.save_state())
    with pytest.raises(daswatch.ModelError, match="damaged"):
        detector.restore_state(detector.save_state()[:-99])


def test_samples_that_come_again_are_used_once(recording, expected):
    with pytest.warns(daswatch.DaswatchWarning, match="already been examined"):
        found = run([recording.cut(0, 6000), recording.cut(3000, 4000), recording.cut(5555)])
    assert_same_events(threats(found), expected)


def test_another_layout_or_an_earlier_day_starts_a_new_recording(recording, expected):
    later = replace(noise(10), start=at(86_400))
    assert_same_events(threats(run([later, recording, later])), expected)
    assert_same_events(threats(run([replace(noise(10, 100, 200, 3.2, 0), start=at(86_400)), recording])), expected)


def test_timestamps_win_over_a_drifting_sample_clock():
    detector, rows = Detector(on_levels=lambda levels: rows.append(levels.stop)), []
    for second in range(100):
        detector.push(replace(noise(1, seed=second), start=at(second * 1.004)))
    assert rows[-1] / 20 - at(0).timestamp() == pytest.approx(100.4, abs=0.06)


def test_health_shows_a_fibre_cut_and_the_dead_part_raises_nothing(recording):
    samples = recording.samples.copy()
    samples[2400:, 45:] = 0
    detector = Detector()
    found = threats(run([replace(recording, samples=samples)], detector))
    assert [event.label for event in found] == ["hammering"]
    assert np.flatnonzero(detector.health.bad).tolist() == list(range(45, 100))


def test_channels_marked_bad_are_ignored(recording):
    found = run([replace(recording, bad_channels=np.arange(100) < 42)])
    assert [event.label for event in threats(found)] == ["footsteps"]


@pytest.mark.parametrize("channels", [slice(18, None), slice(None, 20), slice(17, 22)])
def test_the_ends_of_the_fibre_are_covered(channels, recording):
    part = replace(recording, samples=recording.samples[:, channels], first_channel_m=3.2 * (channels.start or 0))
    assert any(event.label == "hammering" and abs(event.position_m - 60) < 10 for event in run([part]))


def test_too_little_data_is_not_no_events():
    with pytest.raises(daswatch.NotExaminedError, match="too short"):
        run([noise(3)])


@pytest.mark.parametrize(
    "arguments",
    [(np.zeros(5), 200, 1), (np.zeros((5, 5)), 0, 1), (np.zeros((5, 5)), 200, -1), (np.zeros((1, 500_001)), 200, 1)],
)
def test_a_senseless_block_is_refused(arguments):
    with pytest.raises(daswatch.DaswatchError):
        Block(*arguments)

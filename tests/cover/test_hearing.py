"""Which noise makes a stretch deaf, and which does not."""

import numpy as np
import pytest
from helpers import at
from scipy import signal

from daswatch import Block
from daswatch.cover import noise
from daswatch.cover.hearing import Hearing, chance_of
from daswatch.cover.probe import LOOK_S
from daswatch.types import Layout

LAYOUT = Layout(200, 5, 200)
MIDDLE = (LAYOUT.positions_m > 450) & (LAYOUT.positions_m < 550)


def listen(level_db, minutes, seed=0, hearing=None, first_s=0):
    """`level_db(time_s)` gives the level over the usual, of all channels or of each. Yields after each look."""
    rng = np.random.default_rng(seed)
    hearing = hearing or Hearing(LAYOUT)
    pattern = 10 ** (np.random.default_rng(1).normal(0, 2, LAYOUT.channels) / 20)
    for time_s in np.arange(first_s, first_s + 60 * minutes, LOOK_S):
        samples = rng.standard_normal((100, LAYOUT.channels), np.float32) * pattern * 10 ** (level_db(time_s) / 20)
        hearing.push(noise.noise_db(Block.of(samples, LAYOUT, at(time_s))), np.ones(LAYOUT.channels, bool), time_s)
        yield time_s, hearing


def deaf_times_s(level_db, minutes, seed=0):
    return [time_s for time_s, hearing in listen(level_db, minutes, seed) if hearing.deaf.any()]


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_noise_is_measured_as_the_simulator_states_it_in_any_unit(unit):
    samples = np.random.default_rng(0).standard_normal((100, 200)) * unit + 1e4 * unit
    in_band = signal.sosfilt(
        signal.butter(8, (10, 60), "bandpass", fs=200, output="sos"), np.random.default_rng(1).standard_normal(99_999)
    )
    measured_db = np.median(noise.total_db(noise.noise_db(Block.of(samples, LAYOUT, at(0)))))
    assert measured_db == pytest.approx(20 * np.log10(unit * in_band.std()), abs=1.5)


def test_a_generator_is_deaf_after_minutes_in_its_own_place_and_clears():
    spans = {}
    for time_s, hearing in listen(lambda time_s: 28.0 * MIDDLE * (200 <= time_s < 600), 13):
        spans[time_s] = [deaf.span for deaf in hearing.deaf_runs(is_accepted=False)]
    deaf_s = [time_s for time_s, own in spans.items() if own]
    assert 300 <= deaf_s[0] <= 380 and 600 <= deaf_s[-1] <= 700 and len(deaf_s) == (deaf_s[-1] - deaf_s[0]) / LOOK_S + 1
    assert spans[500] == [pytest.approx((450, 550), abs=25)]


def test_noise_that_builds_up_along_the_whole_fibre_is_deaf_and_stays_so():
    deaf_s = deaf_times_s(lambda time_s: np.clip((time_s - 200) / 600, 0, 1) * 28, 40)
    assert deaf_s[0] < 900 and deaf_s[-1] > 2390


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "level_db",
    [
        pytest.param(lambda time_s: 35.0 * (time_s % 60 < 35), id="heavy traffic"),
        pytest.param(lambda time_s: 40.0 * (300 < time_s < 410), id="a long train"),
        pytest.param(lambda time_s: 30.0 * (time_s > 300), id="more gain"),
        pytest.param(lambda time_s: -30.0 * (250 < time_s < 500), id="less gain, and back"),
        pytest.param(lambda time_s: -14 * np.sin(np.pi * time_s / 720), id="nightfall and dawn"),
    ],
)
def test_what_passes_or_changes_the_whole_fibre_alike_is_not_deaf(level_db, seed):
    assert deaf_times_s(level_db, 12, seed) == []


def test_sudden_noise_in_the_ground_along_the_whole_fibre_is_no_step_in_gain():
    rng = np.random.default_rng(0)
    hearing = Hearing(LAYOUT)
    ground = signal.butter(4, (8, 65), "bandpass", fs=200, output="sos")
    for time_s in np.arange(0, 420, LOOK_S):
        floor, shaking = rng.standard_normal((2, 200, LAYOUT.channels))
        samples = floor + 25 * (time_s > 200) * signal.sosfilt(ground, shaking, axis=0)
        hearing.push(noise.noise_db(Block.of(samples[100:], LAYOUT, at(time_s))), np.ones(200, bool), time_s)
    assert hearing.deaf.all()


def test_most_of_a_fibre_is_accepted_only_while_it_stays_deaf():
    most = LAYOUT.positions_m < 650
    *_, (_, hearing) = listen(lambda time_s: 30.0 * most, 4)
    hearing.accept()
    list(listen(lambda time_s: 30.0 * most, 1, hearing=hearing, first_s=240))
    assert chance_of(20, hearing.weakest_db())[5] < 0.4 and not list(hearing.deaf_runs(is_accepted=False))
    list(listen(lambda time_s: 34.0 * MIDDLE * (time_s > 500), 7, hearing=hearing, first_s=300))
    assert [deaf.span for deaf in hearing.deaf_runs(is_accepted=False)] == [pytest.approx((450, 550), abs=25)]


@pytest.mark.parametrize("is_alike", [True, False])
def test_a_stretch_is_still_deaf_in_another_layout(is_alike):
    *_, (_, hearing) = listen(lambda time_s: 30.0 * MIDDLE, 4)
    trimmed = Hearing(Layout(200, 5, 150, 100))
    trimmed.inherit(hearing, is_alike)
    assert [deaf.span for deaf in trimmed.deaf_runs(is_accepted=False)] == [pytest.approx((450, 550), abs=25)]
    assert trimmed.is_ready == is_alike


def test_a_stretch_is_still_deaf_after_a_step_in_gain():
    deaf_s = deaf_times_s(lambda time_s: 28.0 * MIDDLE - 25 * (time_s > 300), 10)
    assert deaf_s[-1] > 590 and len(deaf_s) > 90


def test_what_is_accepted_stays_on_the_map_and_new_noise_elsewhere_is_a_fault():
    *_, (_, hearing) = listen(lambda time_s: 30.0 * MIDDLE, 4)
    hearing.accept()
    elsewhere = LAYOUT.positions_m > 900
    list(listen(lambda time_s: 30.0 * (MIDDLE | elsewhere), 4, hearing=hearing, first_s=240))
    ((accepted,), (new,)) = (hearing.deaf_runs(is_accepted) for is_accepted in (True, False))
    assert accepted.span == pytest.approx((450, 550), abs=25) and new.span[0] == pytest.approx(900, abs=25)
    chances = chance_of(20, hearing.weakest_db())
    assert chances[20] < 0.2 and chances[5] > 0.9

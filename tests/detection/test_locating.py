"""Offsets. `benchmarks/offsets.py` measures the same on more data."""

import json
from dataclasses import replace

import numpy as np
import pytest
from blows import beside_blows
from helpers import START, threats
from scipy import fft
from sites import site_file

import daswatch
from daswatch import Block
from daswatch.detection.second_stage import offsets, sources
from daswatch.detection.second_stage.analyst import Analyst
from daswatch.detection.second_stage.locating import Fix, Origin
from daswatch.detection.second_stage.matched_field import OFFSETS_M, RESPONSES, match, match_plainly
from daswatch.detection.second_stage.snippets import Request, SnippetCutter, Take
from daswatch.detection.second_stage.spectra import Spectra, Wavefront
from daswatch.detection.second_stage.traces import beam, liveliest
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.reading import join_blocks
from daswatch.models.clip_model import ClipSpec
from daswatch.simulation import trials

SEEDS = range(830_000, 830_024)
SNIPPET_S = 7.68


def is_right(found_m, offset_m):
    return found_m is not None and abs(found_m - offset_m) <= max(3, 0.3 * offset_m)


def ground(offset_m, rate_hz=250, spacing_m=4, gauge_m=8, noise=0.1, seed=0):
    """A steady source at 101 m, in plain ground that owes nothing to the simulator. Gives the block and the sound."""
    rng = np.random.default_rng(seed)
    count = round(8 * rate_hz)
    f = np.maximum(fft.rfftfreq(count, 1 / rate_hz), 1)
    spectrum = fft.rfft(rng.standard_normal(count)) * (f > 10) * (f < 50)
    ends_m = np.arange(0, 200, spacing_m)[:, None] - 101 + np.array([gauge_m, -gauge_m])[:, None, None] / 2
    r = np.hypot(ends_m, offset_m)
    ahead, behind = ends_m / r**1.5 * np.exp(-2j * np.pi * f * r / (250 + 2000 / f) - r / 60)
    strain = fft.irfft((ahead - behind) * spectrum, count).T
    samples = strain / strain.std(axis=0).max() + noise * rng.standard_normal(strain.shape)
    return Block(samples, rate_hz, spacing_m, START), fft.irfft(spectrum, count)


def snippet_of(block, place_m=105):
    request = Request(START.timestamp(), place_m)
    cutter = SnippetCutter(block.layout, SNIPPET_S)
    cutter.record(take := Take(request), block)
    return cutter.snippet(request, take)


def located(block, place_m=105):
    (opinion,) = Analyst().opinions([snippet_of(block, place_m)])
    if opinion.fix is None:
        return None
    offset_m = offsets.of_one_fix(opinion.fix.likelihood)
    return None if np.isnan(offset_m) else offset_m


def test_the_kernel_is_what_numpy_says():
    wavefront = Wavefront.of(Spectra.of(snippet_of(ground(12)[0]), 70), 101).clearest(5)
    np.testing.assert_allclose(match(wavefront, 101), match_plainly(wavefront, 101), atol=2e-3)


@pytest.mark.parametrize("offset_m", [2, 6, 15, 40])
@pytest.mark.parametrize(("rate_hz", "spacing_m", "gauge_m"), [(100, 5, 10), (1000, 1, 4), (3217.8, 3.2, 16)])
def test_a_source_is_located_at_any_rate_spacing_and_gauge(offset_m, rate_hz, spacing_m, gauge_m):
    assert is_right(located(ground(offset_m, rate_hz, spacing_m, gauge_m)[0]), offset_m)


def test_the_place_and_the_speed_come_with_it():
    (opinion,) = Analyst().opinions([snippet_of(ground(30)[0], 120)])
    assert opinion.fix.origin.place_m == pytest.approx(101, abs=1.5)
    assert opinion.fix.origin.speed_m_s == pytest.approx(250 + 2000 / 30, rel=0.1)


@pytest.mark.parametrize(
    "saved",
    [
        lambda samples: samples * 1e-14,
        lambda samples: (samples * 1e12).astype(np.float32),
        lambda samples: (300 * samples + 2**32 - 2**16).astype(np.uint32),
        lambda samples: -samples * np.geomspace(0.01, 100, 50),
        lambda samples: np.where(np.arange(50) % 7 == 3, np.nan, samples),
        lambda samples: np.where(np.arange(50) % 7 == 3, 0, samples),
        lambda samples: samples + 2 * np.random.default_rng(1).standard_normal((len(samples), 1)),
    ],
    ids=["tiny", "huge", "offset", "gains", "masked", "dead", "common mode"],
)
def test_units_gains_and_bad_channels_make_no_difference(saved):
    block, _ = ground(15)
    assert is_right(located(replace(block, samples=saved(block.samples))), 15)


def test_where_the_data_cannot_tell_there_is_no_answer():
    block, _ = ground(15)
    assert located(ground(15, spacing_m=20, gauge_m=20)[0]) is None
    assert located(replace(block, samples=block.samples[:, 22:29], first_channel_m=88)) is None
    assert located(replace(block, samples=np.zeros_like(block.samples))) is None
    assert located(replace(block, samples=np.where(np.arange(50) > 26, 0, block.samples))) is None


@pytest.mark.parametrize("spacing_m", [2, 4, 6, 8, 10])
def test_noise_and_a_splice_that_crackles_are_not_located(spacing_m):
    answers = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        samples = rng.standard_normal((2000, 200 // spacing_m))
        splice = slice(96 // spacing_m, 112 // spacing_m)
        samples[:, splice] *= 1 + 20 * (seed % 2) * (rng.random((len(samples), 1)) < 0.05)
        answers += located(Block(samples, 250, spacing_m, START)) is not None
    assert answers <= 1


def test_blows_beside_a_louder_pump_do_not_take_its_offset():
    pump, _ = ground(20)
    blows = np.roll(ground(2, noise=0, seed=1)[0].samples, -5, axis=1) * (np.arange(2000) % 600 < 70)[:, None]
    found_m = located(replace(pump, samples=pump.samples + 2 * blows), 81)
    assert found_m is None or is_right(found_m, 2)


def in_spells(period_s):
    """Loud and quiet by turns, as work is and a pump is not."""
    return 1 + 0.8 * np.sin(2 * np.pi * np.arange(2000) / 250 / period_s)[:, None]


@pytest.mark.parametrize("along_m", [0, 12, -8])
def test_a_pump_beside_the_cable_does_not_bring_far_work_near(along_m):
    work, _ = ground(25, noise=0.03)
    pump = np.roll(ground(2, noise=0, seed=1)[0].samples, along_m // 4, axis=1)
    assert is_right(located(replace(work, samples=work.samples * in_spells(0.9) + pump), 101), 25)


def test_a_dropout_on_every_channel_does_not_stop_the_locating():
    block, _ = ground(15)
    block.samples[700:1000] = 0
    assert is_right(located(block), 15)


@pytest.mark.parametrize("along_m", [0, 12, -20])
def test_work_beside_the_cable_is_found_under_a_far_machine_that_is_as_loud(along_m):
    machine, _ = ground(25, noise=0.03)
    work = np.roll(ground(2, noise=0, seed=1)[0].samples, along_m // 4, axis=1) * in_spells(0.9)
    assert is_right(located(replace(machine, samples=machine.samples + work), 101 + along_m), 2)


def test_channels_that_die_within_a_snippet_do_not_move_the_source():
    block, _ = ground(15)
    for dead in (0, np.nan):
        samples = block.samples.copy()
        samples[900:, [20, 21, 27, 33]] = dead
        assert is_right(located(replace(block, samples=samples)), 15)


def fix_at(place_m, offset_m, is_doubtful=False):
    likelihood = np.exp(-0.5 * (np.log(OFFSETS_M / offset_m) / 0.1) ** 2) * np.ones((RESPONSES, 1))
    return Fix(Origin(place_m, offset_m, 0, 0), 0.8, likelihood, is_doubtful)


FAR = fix_at(100, 30)
NEAR = fix_at(104, 2)
MASKED = fix_at(120, 2, is_doubtful=True)


@pytest.mark.parametrize(
    ("fixes", "offset_m"),
    [
        ([FAR, FAR, FAR, NEAR], 2),
        ([FAR, FAR, MASKED], 30),
        ([FAR, FAR, MASKED, FAR, MASKED], 2),
        ([FAR, FAR, MASKED, FAR, FAR, FAR, FAR, MASKED], 30),
        ([MASKED, FAR, FAR], 30),
        ([NEAR, FAR, FAR, FAR], 2),
        ([NEAR, FAR, FAR, NEAR, FAR, FAR, FAR], 2),
        ([NEAR, FAR, FAR, FAR, FAR], 30),
    ],
)
def test_of_two_sources_the_nearer_is_soon_believed_and_the_further_late(fixes, offset_m):
    heard = sources.unknown()
    for turn, fix in enumerate(fixes):
        sources.take(heard, fix, 8.0 * turn)
    assert is_right(heard[sources.FOLLOWED]["offset_m"], offset_m)


def test_the_beam_has_less_noise_than_the_best_channel():
    block, _ = ground(15, noise=1)
    snippet = snippet_of(block)
    (opinion,) = Analyst().opinions([snippet])
    spectra = Spectra.of(snippet, 125)

    def signal_to_noise(trace):
        power = np.abs(fft.rfft(trace)) ** 2
        return power[120:360].mean() / power[420:520].mean()

    steered = beam(spectra, Wavefront.of(spectra, 105), opinion.fix.origin, 1920)
    assert signal_to_noise(steered) > 3 * max(map(signal_to_noise, liveliest(spectra, 105, 1920)))


@pytest.mark.parametrize("rate_hz", [625, 3217.8, 51_200, 60_000, 100_000])
def test_a_clip_keeps_its_pitch_at_any_rate(rate_hz):
    tone = np.sin(2 * np.pi * 40 * np.arange(round(4 * rate_hz)) / rate_hz)
    resampled = ClipSpec("grt", 250, 500, None).resampled(tone[None], rate_hz)[0]
    assert len(resampled) == pytest.approx(1000, abs=3)
    assert np.abs(fft.rfft(resampled, 2500)).argmax() == pytest.approx(400, abs=1)


def offset_in(events, place_m):
    near = [event for event in threats(events) if abs(event.position_m - place_m) < 40]
    return max(near, key=lambda event: event.duration_s).offset_m if near else None


def test_work_on_unseen_sites_is_located():
    """Four in five are. With fewer sites, chance alone would often give under this bound of 71%."""
    right = 0
    for seed in range(SEEDS.start, SEEDS.start + 72):
        scene = trials.work_aside(seed)
        threat = scene.staged[0].threat
        right += is_right(offset_in(daswatch.detect(join_blocks(scene.blocks())), threat.position_m), threat.offset_m)
    assert right >= 51


def test_near_work_beside_a_far_source_is_seldom_called_far():
    """Four in five are right. By chance alone, 30 sites would seldom give under 19."""
    right = 0
    for seed in range(SEEDS.start, SEEDS.start + 30):
        scene = trials.near_and_far(seed)
        events = threats(daswatch.detect(join_blocks(scene.blocks())))
        right += any(is_right(event.offset_m, scene.staged[-1].threat.offset_m) for event in events)
    assert right >= 19


def test_real_blows_are_located(samples):
    fibres = (beside_blows(samples, seed) for seed in SEEDS)
    assert (
        sum(is_right(offset_in(daswatch.detect(block), place_m), offset_m) for block, place_m, offset_m in fibres) >= 16
    )


def test_a_machine_that_closes_in_asks_again_and_enters_the_corridor(tmp_path, run):
    site = site_file(
        tmp_path, 'zones = [{name = "Pipe", from_m = 0, to_m = 230, severity = "critical", corridor_m = 10}]'
    )
    followed = 0
    for seed in SEEDS[:6]:
        write_prodml(tmp_path / "a.h5", join_blocks(trials.closing_in(seed).blocks()))
        run("detect", tmp_path / "a.h5", "--site", site, "--out", tmp_path / "a.jsonl")
        last = max(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()), key=lambda row: row["end"])
        assert last["severity"] == "critical"
        followed += is_right(last["offset_m"], 3) and last["asked_revision"] > 2
    assert followed >= 4


def test_a_machine_that_was_located_does_not_jump_to_a_motor_beside_it():
    """The motor is at 167 m, and is at times the louder."""
    events = threats(daswatch.detect(join_blocks(trials.long_machinery(800_002).blocks())))
    (machine,) = [event for event in events if abs(event.position_m - trials.MIDDLE_M) < 10]
    assert machine.duration_s > 700

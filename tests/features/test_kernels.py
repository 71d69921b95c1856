from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pytest
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st

from daswatch import Block
from daswatch.features import level_kernel
from daswatch.features.energy import BandEnergies
from daswatch.features.energy_kernel import SETTLE_ROWS
from daswatch.features.filters import energy_reference
from daswatch.features.grid import DEFAULT_FEATURES, FeatureSpec
from daswatch.features.stream import FeatureStream
from daswatch.models.paper import PAPER_FEATURES
from daswatch.types import Layout


def levels(blocks, spec=None):
    return np.concatenate(
        [rows.values for rows in FeatureStream(spec or DEFAULT_FEATURES, blocks[0].layout).run(blocks)]
    )


@pytest.mark.parametrize("spec", [DEFAULT_FEATURES, PAPER_FEATURES, FeatureSpec(((30, 300),), order=3)])
@pytest.mark.parametrize(
    ("rate_hz", "channels"), [(100, 3), (200, 1), (625, 300), (1000, 4500), (3217.8, 33), (10_000, 5)]
)
def test_band_energies_equal_scipy(spec, rate_hz, channels):
    block = noise(1, channels, rate_hz)
    energies = BandEnergies(spec, block.layout)
    found = np.concatenate([rows.values for rows in energies.push(block)])
    factor = energies.bank.factor
    bounds = np.ceil(np.arange(len(found) + 1) * rate_hz / 20 / factor - 1e-3).astype(int) * factor
    reference = energy_reference(block.samples, bounds, energies.bank) * energies.scale**2
    assert np.isnan(found[:SETTLE_ROWS]).all()
    np.testing.assert_allclose(found[SETTLE_ROWS:], reference[SETTLE_ROWS:], rtol=5e-3, atol=1e-4 * reference.mean())


def test_large_channel_major_blocks_give_the_same_levels():
    block = noise(5, 700, 1000)
    np.testing.assert_array_equal(levels([replace(block, samples=np.asfortranarray(block.samples))]), levels([block]))


def test_the_background_and_pooling_equal_numpy():
    rng = np.random.default_rng(0)
    energy, background = (rng.exponential(1, (60, 3, 37)).astype("f4"), rng.uniform(0.5, 2, (3, 37)).astype("f4"))
    energy[12:15, :, 4:9] = np.nan
    ratios = energy.copy()
    level_kernel.divide_by_background(
        ratios, 0, background.copy(), np.zeros_like(background), np.zeros_like(background)
    )
    np.testing.assert_allclose(ratios, level_kernel.background_reference(energy, background), rtol=1e-5)
    members = FeatureSpec().cells(Layout(200, 2.1, 37))[1].astype(np.uint32)
    standing, pooled = rng.uniform(1, 9, len(members)).astype("f4"), np.empty((60, len(members), 3), "f4")
    level_kernel.pool(ratios, members, standing, np.float32(0.5), pooled)
    np.testing.assert_allclose(pooled, level_kernel.pool_reference(ratios, members, standing, 0.5, 2), atol=1e-5)


@given(st.lists(st.integers(1, 8749), max_size=30, unique=True))
def test_any_cut_gives_the_same_levels(cuts):
    block, edges = noise(14, 9, 625), [0, *sorted(cuts), 8750]
    np.testing.assert_allclose(levels([block.cut(a, b) for a, b in pairwise(edges)]), levels([block]), atol=1e-4)


@given(st.floats(0.2, 60), st.integers(1, 200), st.floats(-500, 500))
def test_every_channel_and_every_cell_is_covered(spacing_m, channels, first_m):
    layout = Layout(200, spacing_m, channels, first_m)
    first_cell, members = FeatureSpec().cells(layout)
    assert {channel for first, stop in members for channel in range(first, stop)} == set(range(channels))
    for cell, (first, stop) in enumerate(members, first_cell):
        assert stop > first and abs(layout.positions_m[first] - (cell + 0.5) * 6.4) <= max(3.2, spacing_m / 2) + 1e-4


@given(st.integers(0, 49_999))
def test_a_recording_may_start_anywhere_in_a_row(offset_us):
    block = noise(1, 3, 1000)
    energies = BandEnergies(FeatureSpec(), block.layout)
    (rows,) = energies.push(replace(block, start=block.start + timedelta(microseconds=offset_us)))
    assert not energies.health.faults.any() and rows.first == block.start.timestamp() * 20 and len(rows.values) == 20


def test_a_tone_shows_in_its_own_band_by_its_own_strength():
    block = noise(20, 8, 1000, 6.4, 0)
    block.samples[15_000:, 3] += 10 * np.sin(2 * np.pi * 32 * np.arange(5000) / 1000)
    by_band = levels([block])[-60:, 3, :4].mean(axis=0)
    assert by_band.argmax() == 2 and by_band[2] == pytest.approx(10 * np.log10(50 / (23 / 500)), abs=2.5)


@pytest.mark.parametrize(
    ("rate_hz", "pitch_hz"), [(250, 105), (625, 130), (1000, 340), (2000, 700), (10_000, 340), (10_000, 4000)]
)
def test_a_tone_anywhere_above_the_bands_shows_in_the_upper_plane(rate_hz, pitch_hz):
    block = noise(13, 4, rate_hz, 6.4, 0)
    block.samples[11 * rate_hz :, 2] += 10 * np.sin(2 * np.pi * pitch_hz * np.arange(2 * rate_hz) / rate_hz)
    by_cell = levels([block])[-30:, :, 4].mean(axis=0)
    assert by_cell[2] > 15 and by_cell[0] < 3


def test_a_rate_with_no_upper_band_repeats_the_highest():
    found = levels([noise(12, 4, 200)])
    np.testing.assert_array_equal(found[:, :, 4], found[:, :, 3])


def test_a_lasting_source_stays_in_the_standing_level():
    block = noise(12, 100, 200, 6.4, 0)
    block.samples[:, 48:53] *= 10
    last = levels([block])[-40:].mean(axis=0)
    assert last[50, 0] < 3 and last[50, -1] == pytest.approx(20, abs=3) and last[10, -1] < 4


def test_a_jump_in_gain_is_soon_absorbed():
    block = noise(150, 4)
    samples = block.samples * np.where(np.arange(30_000) < 4000, 1, 1000)[:, None]
    assert levels([Block(samples, 200, 6.4, block.start)])[-100:, :, :4].mean() < 15

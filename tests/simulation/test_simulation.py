from dataclasses import replace

import numpy as np
import pytest
from helpers import whole
from scipy import signal

import daswatch
from daswatch.simulation.corpus import varied_scene
from daswatch.simulation.ground import Ground
from daswatch.simulation.render import Source, render
from daswatch.simulation.scene import Scene, Threat, stage
from daswatch.simulation.site import Site
from daswatch.simulation.threats import frame_rms
from daswatch.types import THREATS, Layout

GROUND = Ground(speed_m_s=250, dispersion=0.2, quality=30, spreading=0.5, fade_m=200, scattered=0, gauge_m=4)


def ricker(pitch_hz):
    def sound(rate_hz):
        squared = (np.pi * pitch_hz * (np.arange(int(2 * rate_hz)) / rate_hz - 0.5)) ** 2
        return (1 - 2 * squared) * np.exp(-squared)

    return sound


def blow(positions_m, pitch_hz=20, ground=GROUND, offset_m=2):
    source = Source(np.array([0, 2]), np.zeros(2), offset_m, ground, ricker(pitch_hz))
    return np.hstack(list(render([source], np.array(positions_m, float), 1000, 3000)))


def speed_m_s(pitch_hz):
    near, far = np.abs(signal.hilbert(blow([20, 60], pitch_hz))).argmax(axis=1)
    return 40 / (far - near) * 1000


def test_waves_travel_at_the_group_speed_and_high_ones_slower():
    assert speed_m_s(20) == pytest.approx(250 / 1.2, rel=0.08)
    assert speed_m_s(45) < 0.92 * speed_m_s(15)


def test_high_frequencies_fade_sooner():
    low, high = (np.divide(*np.abs(blow([70, 10], pitch_hz)).max(axis=1)) for pitch_hz in (12, 50))
    assert high < low / 2 < 0.5


def test_a_broadside_wave_is_weak_unless_it_is_scattered():
    direct, scattered = (
        np.divide(*blow([0, 12], 40, replace(GROUND, scattered=share), 20).std(axis=1)) for share in (0, 1)
    )
    assert direct < 0.6 and scattered > 1


def test_a_gauge_of_one_wavelength_hears_little():
    frequencies_hz = np.array([25.0])
    half, full = (
        abs(replace(GROUND, dispersion=0, gauge_m=gauge_m).response(1, frequencies_hz)[40, 0]) for gauge_m in (6, 10)
    )
    assert full < half / 4


@pytest.mark.parametrize("label", THREATS)
def test_a_threat_has_the_strength_asked_for(label):
    site = Site.draw(3, Layout(500, 4, 50))
    sources = stage(
        np.random.default_rng(1), site, [Threat(label, 0, 40, 80, 14, 1.3 * (label == "footsteps"))], np.full(50, 2.0)
    )
    heard = np.hstack(list(render(sources, site.layout.positions_m, 500, 20_000))) * site.coupling[:, None]
    assert 20 * np.log10(np.percentile(frame_rms(heard, 500), 95, axis=1).max() / 2) == pytest.approx(14, abs=1)


def test_a_vehicle_is_loudest_where_its_label_says():
    scene = Scene(Site.draw(900_001, Layout(200, 5, 120), headway_s=40), 4, 120, weather=False)
    frames = frame_rms(whole(scene).samples.T / scene.site.coupling[:, None], 200)
    on_track = []
    for label in scene.labels:
        times_s = np.linspace(label.start.timestamp(), label.end.timestamp() - 0.1, 20)
        on_track += list(
            frames[
                np.rint(label.position_at(times_s) / 5).astype(int),
                ((times_s - scene.start.timestamp()) * 20).astype(int),
            ]
        )
    assert np.median(on_track) > 3 * np.median(frames)


@pytest.mark.parametrize("seed", range(12))
def test_any_scene_is_finite_whole_and_repeatable(seed):
    scene = varied_scene(seed)
    block = whole(scene)
    assert np.isfinite(block.samples).all() and block.duration_s == 64
    assert all(block.start <= label.start < label.end <= block.end for label in scene.labels)
    if seed < 2:
        np.testing.assert_array_equal(whole(varied_scene(seed)).samples, block.samples)


def test_the_files_open_in_dascore(tmp_path):
    import dascore

    labels = daswatch.simulate(tmp_path / "site", 3, duration_s=70, length_m=300, rate_hz=250, spacing_m=4, threats=1)
    first, _ = sorted((tmp_path / "site").glob("*.h5"))
    patch = dascore.read(first, *dascore.get_format(first, file_format="PRODML"))[0]
    block = daswatch.read(tmp_path / "site")
    np.testing.assert_array_equal(patch.data, block.samples[:15_000])
    assert patch.get_coord("distance").step == 4 and patch.get_coord("time").step == np.timedelta64(4, "ms")
    assert block.duration_s == 70 and sum(label.label in THREATS for label in labels) == 1


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("precious")
    with pytest.raises(daswatch.OutputError, match="something other"):
        daswatch.simulate(tmp_path, duration_s=5, length_m=50)
    assert (tmp_path / "thesis.txt").exists()

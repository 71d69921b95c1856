import numpy as np
import pytest

import daswatch
from daswatch.datasets.targets import FULL, TARGET_ROWS, UNLABELLED
from daswatch.features.grid import ROW_S
from daswatch.simulation import trials
from daswatch.training.data.examples import store_scene, stored_scene
from daswatch.types import STRIKE


@pytest.fixture(scope="module")
def model():
    return daswatch.load_model()


def taught(scene, model, folder):
    """Times, and each target at the middle of the fibre."""
    store_scene(scene, model.features, folder / "scene")
    example = stored_scene(folder / "scene", model, folder)
    targets = example.targets(len(model.taught))[:, np.abs(example.sheet.positions_m - trials.MIDDLE_M).argmin()]
    times_s = (np.arange(len(targets)) + 0.5) * TARGET_ROWS * ROW_S
    return times_s, dict(zip(model.taught, targets.T, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_a_dig_is_no_threat_until_its_third_strike_but_each_strike_is_taught(seed, model, tmp_path):
    scene = trials.one_threat(seed, "digging", (25, 25), 30)
    blows_s = scene.staged[0].blows_s
    times_s, targets = taught(scene, model, tmp_path)
    assert (targets["digging"][times_s < blows_s[2] - 1.7] == 0).all()
    later = targets["digging"][(times_s > blows_s[2]) & (times_s < 44)]
    assert later[0] == FULL and (later == FULL).mean() > 0.5 and not (later == 0).any()
    assert (targets[STRIKE][np.searchsorted(times_s, blows_s)] == FULL).all()


def test_a_threat_that_cannot_be_heard_teaches_nothing(model, tmp_path):
    times_s, targets = taught(trials.one_threat(0, "hammering", (-20, -20), 30), model, tmp_path)
    assert (targets["hammering"][(times_s > 20) & (times_s < 44)] == UNLABELLED).all()


def test_a_gate_is_no_threat_and_is_not_held_against_the_strike_output(model, tmp_path):
    scene = trials.a_gate(0)
    times_s, targets = taught(scene, model, tmp_path)
    assert all((targets[name] == 0).all() for name in model.threats)
    assert (targets[STRIKE][np.searchsorted(times_s, scene.strays[0].knocks_s)] == UNLABELLED).all()
    assert (targets[STRIKE][times_s < 10] == 0).all()

import pytest
from sites import site_file

import daswatch
from daswatch.batch.simulate import plan_scenes

SMALL = {"duration_s": 30, "rate_hz": 200, "spacing_m": 10, "traffic": False, "weather": False}


def test_what_is_staged_at_a_post_is_heard_on_each_pass_going_the_same_way_on_the_ground(tmp_path):
    (tmp_path / "route.csv").write_text("distance_m,lat,lon,kp\n0,60,10,4\n300,60.0027,10,4.3\n600,60,10,4\n")
    site = site_file(tmp_path, 'route = "route.csv"')
    (scene,) = plan_scenes(0, site, None, stage=["Running, kp=4.1, start=5, offset=3, speed=3"], **SMALL).values()
    threats = [(one.threat.position_m, one.threat.speed_m_s, one.source.offset_m) for one in scene.staged]
    assert threats == [(pytest.approx(100), 3, 3), (pytest.approx(500, abs=1), -3, 3)]


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        ("dancing,at=5", "must begin with"),
        ("digging", "needs one place"),
        ("digging,at=1,5", "has no key '5'"),
        ("digging,at=nan", "plain number"),
        ("digging,at=900", "off the fibre"),
        ("digging,at=5,start=40", "past the recording"),
        ("digging,at=5,offset=0", "from 0.1 to 200"),
        ("digging,kp=5", "only with --site"),
        ("sawing,at=5", "400 Hz"),
    ],
)
def test_a_mistake_in_what_is_staged_is_named(tmp_path, stage, said):
    with pytest.raises(daswatch.UsageError, match=said):
        daswatch.simulate(tmp_path / "out", stage=[stage], **SMALL)


def test_python_takes_the_start_and_one_staging_as_the_command_line_does(tmp_path):
    options = {"duration_s": 30, "length_m": 200, "rate_hz": 100, "spacing_m": 10, "traffic": False}
    labels = daswatch.simulate(tmp_path / "a", start="2026-03-10T09:00:00Z", stage="digging,at=50", **options)
    (dig,) = [label for label in labels if label.label == "digging"]
    assert (dig.start.date().isoformat(), round(dig.position_m)) == ("2026-03-10", 50)
    with pytest.raises(daswatch.UsageError, match="is not a time"):
        daswatch.simulate(tmp_path / "b", start="soon", **options)

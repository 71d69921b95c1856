import pytest

import daswatch


@pytest.mark.parametrize(
    ("keyword", "way_out"),
    [
        ("rate", "did you mean rate_hz"),
        ("spacing", "did you mean spacing_m"),
        ("duration", "those for reading are"),
        ("stage", "those for reading are"),
    ],
)
def test_a_wrong_keyword_names_only_an_option_that_is_near(keyword, way_out):
    with pytest.raises(daswatch.UsageError, match=way_out):
        daswatch.read("recording.npy", **{keyword: 3})


def test_simulate_refuses_a_wrong_keyword(tmp_path):
    with pytest.raises(daswatch.UsageError, match="did you mean duration_s"):
        daswatch.simulate(tmp_path / "out", duration=3)

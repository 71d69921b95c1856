import pytest

import daswatch


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Two minutes of a small simulated site, with labels.csv."""
    folder = tmp_path_factory.mktemp("training") / "site"
    daswatch.simulate(
        folder, 11, duration_s=120, length_m=600, rate_hz=200, spacing_m=6, threats=5, strength_db=(15, 25)
    )
    return folder

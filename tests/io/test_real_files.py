"""Files as interrogators write them."""

import json

import numpy as np
import pytest

import daswatch

VENDORS = {  # samples, channels, rate, spacing, first channel, DASCore's name for the format
    "prodml_2.0.h5": (2500, 512, 200, 1.02095, -265.45, "PRODML"),
    "iDAS005_hdf5_example.626.h5": (1000, 1152, 1000, 1.02095, -120.47, "PRODML"),
    "iDAS005_tdms_example.626.tdms": (1000, 1152, 1000, 1.02095, -120.02, "TDMS"),
    "silixa_h5_1.hdf5": (100, 3840, 500, 2.0419, 0.77, "Silixa_H5"),
    "decimated_optodas.hdf5": (5000, 51, 500, 51.065, 33192.26, "OptoDAS"),
    "gdr_1.h5": (10000, 10, 1000, 1.021, 0, "GDR_DAS"),
    "terra15_v5_test_file.hdf5": (2060, 43, 3217.8, 1.6335, 30.22, "TERRA15"),
    "ap_sensing_1.hdf5": (150, 4082, 500, 1.22514, 124.15, "APSensing"),
    "neubrex_das_1.h5": (30, 17534, 1000, 0.41067, 0, "NeubrexDAS"),
    "dispersion_event.h5": (2500, 101, 2000, 1.0, 0, "DASDAE"),
    "small_channel_patch.sgy": (20, 10, 250, None, 0, "segy"),
    "h5_simple_1.h5": (200, 100, 250, None, 0, "H5Simple"),
}


@pytest.mark.parametrize("name", VENDORS)
def test_inspect_gives_the_true_axes(name, samples, run):
    count, channels, rate_hz, spacing_m, first_m, _ = VENDORS[name]
    path = samples / "vendors" / name
    if spacing_m is None:
        assert "pass --spacing" in run("inspect", path).err
    outcome = run("inspect", path, "--json", *(["--spacing", 2] if spacing_m is None else []))
    row = json.loads(outcome.out)
    assert (outcome.status, row["samples"], row["channels"]) == (0, count, channels)
    assert (row["rate_hz"], row["spacing_m"]) == pytest.approx((rate_hz, spacing_m or 2), rel=1e-4)
    assert row["first_channel_m"] == pytest.approx(first_m, abs=0.01)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", VENDORS)
def test_samples_and_start_agree_with_dascore(name, samples):
    import dascore

    path = samples / "vendors" / name
    patch = dascore.read(path, *dascore.get_format(path, file_format=VENDORS[name][-1]))[0]
    block = daswatch.read(path, spacing_m=1)
    theirs = np.moveaxis(patch.data, patch.dims.index("time"), 0)
    assert abs(np.datetime64(block.start.replace(tzinfo=None)) - patch.get_coord("time").min()) <= np.timedelta64(
        2, "us"
    )
    if patch.attrs.data_type == "velocity":
        half = round(2.5 / block.spacing_m)
        rates = (theirs[:, 2 * half :] - theirs[:, : -2 * half]) / (2 * half * block.spacing_m)
        np.testing.assert_allclose(block.samples[:, half:-half], rates, rtol=1e-4)
    else:
        np.testing.assert_array_equal(block.samples, theirs)


@pytest.mark.parametrize("name", VENDORS)
def test_detect_runs_or_says_why_not(name, samples, run):
    outcome = run("detect", samples / "vendors" / name, "--spacing", 2)
    if VENDORS[name][0] / VENDORS[name][2] > 5:
        assert outcome.status == 0 and "Examined" in outcome.err
    else:
        assert outcome.status == 1 and "too short" in outcome.err and "0 events" not in outcome.err


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("prodml_fbe_1.h5", "not waveforms"),
        ("febus_2.h5", "holds PSD, not waveforms"),
        ("DASDMSShot00_20230328155653619.das", "Sentek"),
        ("brady_hs_DAS_DTS_coords.csv", "cable route"),
    ],
)
def test_what_is_no_recording_is_refused(name, cause, samples):
    with pytest.raises(daswatch.InputError, match=cause):
        daswatch.inspect(samples / "vendors" / name, rate_hz=100, spacing_m=1)


def test_dead_channels_are_found(samples):
    assert daswatch.read(samples / "vendors" / "neubrex_das_1.h5").bad_channels.all()


def test_the_street_is_one_recording_with_one_gap(samples):
    (recording,) = daswatch.inspect(samples / "street", rate_hz=625, spacing_m=5.1065, name_time="%H%M%S").recordings
    assert recording.duration_s == 600
    assert [(gap.duration_s, gap.after[-10:]) for gap in recording.gaps] == [(15, "090227.npy")]

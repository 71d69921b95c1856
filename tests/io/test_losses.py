"""Files that are cut short or cannot be read, and what is said of them; and the PRODML that daswatch writes."""

import struct
import subprocess
import sys
import threading
import wave
from dataclasses import replace

import h5py
import numpy as np
import pytest
import writers
from helpers import assert_same_events, at, noise, threats

import daswatch
from daswatch import DaswatchWarning, InputError
from daswatch.io.formats import prodml
from daswatch.io.read_options import ReadOptions
from daswatch.sources import folder


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


def test_the_last_file_before_a_power_cut_is_used_and_its_loss_is_a_gap(recording, expected, tmp_path, run):
    writers.tdms(tmp_path / "a.tdms", replace(recording, samples=np.tile(recording.samples, (2, 1))))
    cut(tmp_path / "a.tdms", 0.502)
    outcome = run("detect", tmp_path)
    assert outcome.status == 0 and "a.tdms is cut short" in outcome.err and "gap of 49." in outcome.err
    with pytest.warns(DaswatchWarning, match="cut short"):
        assert_same_events(threats(daswatch.detect(tmp_path)), expected)


def test_a_cut_and_the_wait_for_the_next_file_are_one_gap(tmp_path):
    for k in range(2):
        writers.prodml(tmp_path / f"{k}.h5", replace(noise(seed=k), start=at(20 * k)))
    cut(tmp_path / "0.h5", 0.6)
    (gap,) = daswatch.inspect(tmp_path).read_report.gaps
    assert gap.is_cut and at(2) < gap.start < at(4) and gap.end == at(20)


def test_a_file_with_no_time_keeps_its_place_after_one_that_is_cut_short(tmp_path):
    for k in range(2):
        np.save(tmp_path / f"{k}.npy", noise(seed=k).samples)
    cut(tmp_path / "0.npy", 0.5)
    assert daswatch.inspect(tmp_path, rate_hz=200, spacing_m=1, start=at(0)).recordings[0].end == at(12)


@pytest.mark.parametrize("interleaved", [False, True])
def test_tdms_cut_anywhere_gives_true_samples(interleaved, tmp_path):
    block = noise()
    writers.tdms(path := tmp_path / "a.tdms", block, segments=3, interleaved=interleaved)
    whole = path.read_bytes()
    segment = len(whole) // 3
    unfinished = whole[: 2 * segment + 12] + struct.pack("<q", -1) + whole[2 * segment + 20 : -4000]
    ends = [2 * segment + 9, 2 * segment + 200, len(whole) - 9000, len(whole) - 301]
    for data in (unfinished, whole[: 2 * segment] + bytes(999), *(whole[:end] for end in ends)):
        path.write_bytes(data)
        with pytest.warns(DaswatchWarning, match="cut short"):
            found = daswatch.read(path).samples
        assert 800 <= len(found) < 1200
        np.testing.assert_array_equal(found, block.samples[: len(found)])


def test_hdf5_that_was_never_closed_or_filled(tmp_path):
    np.save(tmp_path / "samples.npy", noise().samples)
    writer = (
        "import h5py, numpy, os; file = h5py.File('a.h5', 'w', libver='latest')\n"
        "data = file.create_dataset('data', (1200, 12), 'f4', chunks=(100, 12))\n"
        "file.create_dataset('time_s', (1200,), 'f8', chunks=(100,))[:700] = numpy.arange(700) / 200\n"
        "data[:700] = numpy.load('samples.npy')[:700]; file.flush(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", writer], cwd=tmp_path, check=True)
    with pytest.warns(DaswatchWarning, match="gap of 2.5 s"):
        found = daswatch.read(tmp_path / "a.h5", rate_hz=200, spacing_m=1)
    np.testing.assert_array_equal(found.samples, noise().samples[:700])


def test_zarr_whose_last_chunks_are_missing_or_cut_short(tmp_path):
    writers.plain_zarr(store := tmp_path / "a.zarr", noise())
    (store / "data" / "11.0").unlink()
    cut(store / "data" / "10.0", 0.5)
    with pytest.warns(DaswatchWarning, match="gap of 1 s"):
        np.testing.assert_array_equal(daswatch.read(store).samples, noise().samples[:1000])


@pytest.mark.parametrize("blank", ["", "#N/A"])
@pytest.mark.parametrize("heading", ["", "a,b,c,d,e,f,g,h,i,j,k,l\n"])
def test_blanks_in_a_csv_move_no_channel_and_no_sample(blank, heading, tmp_path):
    samples = noise().samples.astype(float)
    samples[:, [0, 5]] = samples[300:700] = np.nan
    rows = (",".join(map(repr, row)).replace("nan", blank) + "\n" for row in samples.tolist())
    (tmp_path / "a.csv").write_text("".join([heading, *rows]))
    np.testing.assert_array_equal(daswatch.read(tmp_path, rate_hz=200, spacing_m=1).samples, samples)


def test_a_watched_folder_keeps_undated_files_in_their_places_around_one_that_is_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "REPORT_S", 0.6)
    monkeypatch.setattr(folder, "HOLD_S", 0)
    for k in range(3):
        np.save(tmp_path / f"{k}.npy", noise(seed=k).samples)
    cut(tmp_path / "1.npy", 0.5)
    source = folder.FolderSource(tmp_path, ReadOptions(200, 1, start=at(0)), threading.Event())
    blocks = [source.read(30).block for _ in range(3)]
    assert [(block.start, round(block.duration_s)) for block in blocks] == [(at(0), 6), (at(6), 3), (at(12), 6)]


def test_a_wav_of_24_bits_whose_size_was_never_written(tmp_path):
    samples = np.rint(noise().samples * 1e6).astype("<i4")
    with wave.open(str(path := tmp_path / "a.wav"), "wb") as file:
        file.setparams((12, 3, 200, 0, "NONE", ""))
        file.writeframes(samples.view("u1").reshape(-1, 4)[:, :3].tobytes())
    data = path.read_bytes()
    path.write_bytes(data[:40] + bytes(4) + data[44:])
    with pytest.warns(DaswatchWarning, match="cut short"):
        np.testing.assert_array_equal(daswatch.read(path, spacing_m=1).samples, samples * 256)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"000001D ", "is miniSEED.*save it as"),
        (b"\x1f\x8b\x08", "an archive"),
        (b"\x80\x04", "pickle"),
        (b"?", "not in a"),
    ],
)
def test_a_foreign_file_is_named_and_not_called_damaged(start, cause, tmp_path):
    (tmp_path / "a.dat").write_bytes(start + bytes(99))
    with pytest.raises(InputError, match=cause) as refusal:
        daswatch.read(tmp_path / "a.dat")
    assert "damaged" not in str(refusal.value).partition("a.dat")[2]


def test_a_missing_field_and_a_fault_of_our_own_are_not_called_damage(tmp_path, monkeypatch):
    writers.optodas(tmp_path / "a.hdf5", noise())
    with h5py.File(tmp_path / "a.hdf5", "r+") as file:
        del file["header/dimensionRanges"], file["header/dx"]
        file["header/dt"] = 0.005
    with pytest.raises(InputError, match="hdf5: lacks 'dx'"):
        daswatch.read(tmp_path / "a.hdf5")
    writers.prodml(tmp_path / "b.h5", noise())
    monkeypatch.setattr(prodml, "TICKS", ())
    with pytest.raises(InputError, match="h5: may be sound, but daswatch failed"):
        daswatch.read(tmp_path / "b.h5")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"1,006",839\n"-4,285","2,893"\n', [[1006, 839], [-4285, 2893]]),
        ("1.006;839\n-4.285;2.893\n", [[1006, 839], [-4285, 2893]]),
        ("1,006;8,390\n-4,285;2,893\n", [[1.006, 8.39], [-4.285, 2.893]]),
        ("7;3\n" * 50 + "1.006;839\n", [[7, 3]] * 50 + [[1006, 839]]),
    ],
)
def test_thousands_in_a_csv_recording_are_never_decimals(text, expected, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    assert daswatch.read(tmp_path / "a.csv", rate_hz=200, spacing_m=1).samples.tolist() == expected


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("about", [{"gauge_m": 4.9, "unit": "nm/m/s"}, {"gauge_m": None, "unit": ""}])
def test_written_prodml_keeps_the_true_facts_and_dascore_reads_it(about, tmp_path):
    import dascore

    block = replace(noise(), first_channel_m=101.1, **about)
    writers.prodml(tmp_path / "a.h5", block)
    found = daswatch.read(tmp_path / "a.h5")
    assert (found.gauge_m, found.unit, found.first_channel_m) == (block.gauge_m, block.unit, 101.1)
    np.testing.assert_array_equal(dascore.read(tmp_path / "a.h5", "PRODML", "2.0")[0].data, block.samples)


def test_written_prodml_has_the_attributes_of_an_interrogator_s(samples, tmp_path):
    writers.prodml(tmp_path / "a.h5", noise())
    with h5py.File(tmp_path / "a.h5") as ours, h5py.File(samples / "vendors" / "prodml_2.0.h5") as real:
        for name in (
            "/",
            "Acquisition",
            "Acquisition/Raw[0]",
            *(f"Acquisition/Raw[0]/RawData{end}" for end in ("", "Time")),
        ):
            assert set(real[name].attrs) - set(ours[name].attrs) <= {"RawIndex"}

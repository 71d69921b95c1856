"""A monitor whose own parts break goes on sending, and says so."""

import shutil
import socket
import sqlite3
from contextlib import closing
from dataclasses import replace

import numba
import numpy as np
import pytest
from helpers import at, noise
from receivers import Webhook, free_port, wait_for
from sites import FOLDER, classes, examined, replay, running, site_file, stored, write_files

import daswatch
from daswatch.alarms.alarm import Alarm
from daswatch.features.grid import DEFAULT_FEATURES, Rows
from daswatch.monitor import alarm_service, evidence, recent, service
from daswatch.site.file import load_site
from daswatch.sources import stream
from daswatch.store import retention
from daswatch.store.batch import Batch
from daswatch.store.store import Store

pytestmark = pytest.mark.usefixtures("no_waiting")
BOTH = {"footsteps", "hammering"}


def told(hook):
    return {message["class"] for message in hook.messages}


def spoil(path, table):
    """Overwrite the root page of a table."""
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone() if table else [1]
    with path.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xa5" * 4096)


@pytest.mark.parametrize("table", ["alarms", "history", "outbox", "facts", "heard", "alarms_by_class", None])
def test_a_damaged_store_is_kept_and_salvaged_and_stops_no_alarm(tmp_path, recording, table, monkeypatch):
    monkeypatch.setattr("daswatch.monitor.store_keeper.SALVAGE_SHOWN_S", 2)
    old = replay(tmp_path, replace(recording, start=at(-3600)))
    spoil(tmp_path / "north.db", table)
    write_files(tmp_path / "in", recording)
    with Webhook() as hook, running(site_file(tmp_path, f'{FOLDER}[[outputs]]\nwebhook = "{hook.url}"')) as monitor:
        wait_for(lambda: told(hook) >= {*BOTH, "system"})
        examined(monitor, 50)
        (kept,) = tmp_path.glob("north.db.damaged-*Z")
        assert b"\xa5" * 4096 in kept.read_bytes()
        kept.rename(tmp_path / "kept.db")
        wait_for(lambda: [row["state"] for row in stored(tmp_path) if row["class"] == "system"] == ["ended"])
    ids = {row["id"] for row in stored(tmp_path)}
    assert ids >= {message["id"] for message in hook.messages}
    assert table in ("alarms", None) or ids >= {row["id"] for row in old}


def test_a_store_that_is_deleted_is_written_again(tmp_path, recording):
    write_files(tmp_path / "in", recording, only=range(3))
    with running(site_file(tmp_path, FOLDER)) as monitor:
        examined(monitor, 30)
        for path in tmp_path.glob("north.db*"):
            path.unlink()
        wait_for(lambda: monitor.keeper.disk_faults)
        wait_for(lambda: classes(stored(tmp_path)) == [*sorted(BOTH), "system"])


def test_a_locked_store_delays_no_message_and_loses_none_even_across_a_stop(tmp_path, recording):
    (tmp_path / "in").mkdir()
    with Webhook() as hook:
        site = site_file(tmp_path, f'{FOLDER}[[outputs]]\nwebhook = "{hook.url}"')
        with closing(sqlite3.connect(tmp_path / "north.db", isolation_level=None)) as other, running(site) as monitor:
            other.execute("BEGIN IMMEDIATE")
            write_files(tmp_path / "in", recording)
            wait_for(lambda: told(hook) == {*BOTH, "system"} and monitor.fibres[0].examined_s == 50)
        sent = {(message["id"], message["revision"]) for message in hook.messages}
        with running(site) as monitor:
            wait_for(lambda: monitor.fibres[0].examined_s == 50)
            monitor.service.save()
            rows = stored(tmp_path)
            assert {(row["id"], one["revision"]) for row in rows for one in monitor.store.history(row["id"])} >= sent
    assert classes(rows) == [*sorted(BOTH), "system"] and not (tmp_path / "north-unsaved.jsonl").exists()


def test_a_file_that_is_no_store_is_refused_untouched(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "north.db").write_text("my notes " * 999)
    with pytest.raises(daswatch.DaswatchError, match="not a database"), running(site_file(tmp_path, FOLDER)):
        pass
    assert (tmp_path / "north.db").read_text() == "my notes " * 999


def test_after_a_stop_the_store_is_one_whole_file(tmp_path, recording, run):
    replay(tmp_path, recording)
    run("alarms", tmp_path / "site.toml")
    assert not list(tmp_path.glob("north.db-*"))
    (copy := tmp_path / "copy").mkdir()
    shutil.copy(tmp_path / "north.db", copy)
    assert set(classes(stored(copy))) == BOTH


def test_no_changed_bit_in_the_state_file_stops_the_start_or_repeats_an_alarm(tmp_path, recording):
    write_files(tmp_path / "in", recording, only=range(3))
    with running(site := site_file(tmp_path, FOLDER)) as monitor:
        examined(monitor, 30)
    rows = stored(tmp_path)
    sound = (tmp_path / "north-state").read_bytes()
    rng = np.random.default_rng(0)
    for place in [*rng.integers(0, 100, 4), *rng.integers(-250, 0, 10), len(sound) // 2]:
        spoilt = bytearray(sound)
        spoilt[place] ^= 1 << rng.integers(8)
        (tmp_path / "north-state").write_bytes(spoilt)
        with running(site) as monitor:
            wait_for(lambda: len(monitor.fibres[0].source.done) == 3)
        assert stored(tmp_path) == rows


def test_a_missing_chosen_model_gives_way_to_the_site_files(tmp_path, recording):
    write_files(tmp_path / "in", recording, only=range(3))
    bundled = daswatch.load_model()
    with running(site := site_file(tmp_path, FOLDER + "\n")) as monitor:
        monitor.use_model(replace(bundled, threat_thresholds=replace(bundled.threat_thresholds, evidence=9)), "Ola")
    with running(site) as monitor:
        fault = wait_for(lambda: [row for row in stored(tmp_path) if row["class"] == "system"])[0]
        assert (monitor.model.hash, fault["cause"]) == (bundled.hash, "model")
        monitor.use_model(bundled, "Ola")
        wait_for(lambda: not monitor.service.alarm(fault["id"]).ongoing)


def test_detect_uses_the_model_chosen_in_the_console_and_writes_nothing(tmp_path, recording, run):
    write_files(tmp_path / "in", recording)
    bundled = daswatch.load_model()
    chosen = replace(bundled, threat_thresholds=replace(bundled.threat_thresholds, evidence=9))
    chosen.save(tmp_path / "north-models" / chosen.hash)
    with service.Monitor(load_site(site := site_file(tmp_path, FOLDER))) as monitor:
        monitor.use_model(chosen, "Ola")
    before = {path: path.read_bytes() for path in tmp_path.glob("north*") if path.is_file()}
    run("detect", tmp_path / "in", "--site", site, "--out", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().count(chosen.hash) == 2
    assert {path: path.read_bytes() for path in tmp_path.glob("north*") if path.is_file()} == before


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_receiver_raises_system_and_is_started_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stream.zmq, "Context", lambda: 1 / 0)
        with running(site_file(tmp_path, f'[source]\noptodas = "tcp://127.0.0.1:{free_port()}"')) as monitor:
            assert wait_for(lambda: stored(tmp_path))[0]["class"] == "system" and monitor.is_broken
            patch.undo()
            wait_for(lambda: (thread := monitor.fibres[0].source.thread) and thread.is_alive())


def test_a_failed_checkpoint_is_logged_and_raised(tmp_path, caplog):
    write_files(tmp_path / "in", noise(60))
    (tmp_path / "north-state").symlink_to(tmp_path / "nowhere" / "state")
    with running(site_file(tmp_path, FOLDER)):
        assert wait_for(lambda: stored(tmp_path))[0]["cause"] == "checkpoint"
    assert "The checkpoint failed" in caplog.text


def test_an_output_that_stays_down_is_reported_on_the_others(tmp_path, recording, monkeypatch):
    monkeypatch.setattr(service, "OUTPUT_DOWN_AFTER", at(0.2) - at(0))
    write_files(tmp_path / "in", recording, only=range(3))
    down = Webhook()
    with Webhook() as hook:
        outputs = "".join(f'[[outputs]]\nwebhook = "{one.url}"\n' for one in (down, hook))
        with running(site_file(tmp_path, FOLDER + outputs)):
            wait_for(lambda: "output_down" in told(hook))
            with down:
                wait_for(lambda: ("output_down", "ended") in [(one["class"], one["state"]) for one in hook.messages])


def test_systemd_is_told_that_it_is_ready_and_alive(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0daswatch-{(name := free_port())}")
        systemd.settimeout(30)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@daswatch-{name}")
        with running(site_file(tmp_path, FOLDER)):
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]


def test_in_a_flood_every_alarm_gets_its_picture_and_the_worst_get_clips(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "CLIPS_BYTES", 8 * 2**20)
    block = noise(4, 2500, spacing_m=8, first_channel_m=0)
    ring = recent.Recent(DEFAULT_FEATURES, block.layout)
    ring.add_samples(block)
    ring.add_levels(Rows(round(at(0).timestamp() * 20), np.full((80, ring.rgb.shape[1], 6), 9, np.float32)))

    def alarm(k, label="digging", severity="high"):
        place = {"position_m": 90.0 * k, "end_position_m": 90.0 * k}
        return Alarm(id=str(k), label=label, start=at(1), end=at(4), severity=severity, **place)

    flood = [alarm(k) for k in range(200)]
    with Store(tmp_path / "north.db", write=True) as store:
        store.database.open()
        kept = evidence.Evidence(store, tmp_path / "evidence", 1e9)
        kept.follow(flood, ring, at(4).timestamp())
        kept.follow(
            [*flood, alarm(200, severity="critical"), alarm(201, "fibre_cut", "critical")], ring, at(4).timestamp()
        )
        kept.close()
    assert len(list((tmp_path / "evidence").glob("*.png"))) == 202
    assert {"200", "201"} < {path.stem for path in (tmp_path / "evidence").glob("*.h5")}


def test_a_clip_begins_before_the_onset_though_the_ring_holds_only_seconds(tmp_path, recording, monkeypatch):
    monkeypatch.setattr(recent, "SAMPLE_BYTES", 2.6 * 200 * 100 * 4)
    rows = {row["class"]: row for row in replay(tmp_path, recording)}
    for label, onset_s in (("hammering", 12), ("footsteps", 16)):
        clip = daswatch.read(tmp_path / "north-evidence" / f"{rows[label]['id']}.h5")
        assert clip.start <= at(onset_s) and np.isfinite(clip.samples).all()


def test_events_are_pruned_past_those_that_have_alarms(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "EVENTS_AT_A_TIME", 10)
    rows = [
        {"id": str(k), "start": at(k).isoformat(), "class": "digging", "zone": None, "alarm": "a" if k < 20 else None}
        for k in range(30)
    ]
    with Store(tmp_path / "north.db", write=True) as store:
        store.database.open()
        store.record(Batch(events=rows))
        retention.tidy(store.database, 1, print)
    assert [row["alarm"] for row in stored(tmp_path, "events")] == ["a"] * 20


def test_a_store_that_is_held_across_the_start_is_read_once_it_is_let_go(tmp_path, recording, monkeypatch):
    monkeypatch.setattr(alarm_service, "START_WAIT_S", 0.1)
    write_files(tmp_path / "in", recording, only=range(3))
    with running(site := site_file(tmp_path, FOLDER)) as monitor:
        examined(monitor, 30)
    write_files(tmp_path / "in", replace(noise(40, 40, spacing_m=3.2, first_channel_m=0), start=at(30)), 5, range(3, 8))
    with closing(sqlite3.connect(tmp_path / "north.db", isolation_level=None)) as backup:
        backup.execute("BEGIN").execute("SELECT * FROM alarms").fetchall()
        with running(site) as monitor:
            wait_for(lambda: monitor.fibres[0].examined_s)
            backup.rollback()
            wait_for(lambda: monitor.service.is_open)
            later = replace(noise(40, 40, spacing_m=3.2, first_channel_m=0, seed=1), start=at(70))
            write_files(tmp_path / "in" / "later", later)
            examined(monitor, 110)
            wait_for(lambda: [row["class"] for row in stored(tmp_path) if row["ongoing"]] == ["unwatched"])


def test_a_thread_that_waits_for_a_kernel_to_compile_is_not_stuck_for_a_while(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    with service.Monitor(load_site(site_file(tmp_path, FOLDER))) as monitor:
        (fibre,) = monitor.fibres
        fibre.examined_s = 10
        fibre.looped -= 2 * service.STUCK_S
        monkeypatch.setattr(service.COMPILE_CLOCK, "ended", fibre.looped + 1)  # it has had time enough since
        assert monitor.is_stuck(fibre)
        with numba.core.event.trigger_event("numba:compile"):
            assert not monitor.is_stuck(fibre)
        service.COMPILE_CLOCK.ended = fibre.looped
        numba.njit(lambda: 1)()
        assert not monitor.is_stuck(fibre)
        fibre.looped -= service.COMPILING_STUCK_S
        assert monitor.is_stuck(fibre)

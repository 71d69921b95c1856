import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from distributed import Client
from helpers import assert_same_events, at, threats, whole
from receivers import free_port
from sites import site_file, stored, write_files

import daswatch
from daswatch.batch import cluster, follower
from daswatch.monitor.service import Monitor
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.site.file import load_site
from daswatch.types import Layout


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Seven minutes with a machine that works through them, a gap, a dead channel, and a change of gain."""
    staged = [
        Threat("machinery", 30, 400, 90, 24),
        Threat("footsteps", 100, 150, 260, 20, 1.4),
        Threat("digging", 225, 260, 420, 20),
    ]
    block = whole(Scene(Site.draw(900_003, Layout(500, 5, 100), 30), 2, 420, staged, weather=False))
    block.samples[:, 70] = 0
    block.samples[150_000:] *= 1.6
    write_files(folder := tmp_path_factory.mktemp("archive") / "files", block.cut(3), 7.3, only=set(range(60)) - {26})
    return folder


@pytest.fixture(scope="module")
def single(archive):
    events = daswatch.detect(archive)
    assert max(event.duration_s for event in threats(events)) > 150, "one event crosses several joins"
    assert any(event.second_stage for event in events)
    return events


@pytest.fixture(scope="module")
def scheduler():
    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    worker = [
        *dask,
        "worker",
        address,
        "--nthreads=1",
        "--no-nanny",
        "--no-dashboard",
        "--host=127.0.0.1",
        "--dashboard-address=127.0.0.1:0",
    ]
    commands = [
        [*dask, "scheduler", f"--host={address}", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
        *[worker] * 2,
    ]
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, 60)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_interrupted_run_resumes_with_the_events_of_a_single_run(archive, single, scheduler, monkeypatch, tmp_path):
    monkeypatch.setattr(cluster, "SAVE_S", 0)
    monkeypatch.setattr(follower, "read_opinions", None)  # the workers must do all of the listening
    shares = []

    def interrupt(stage, share):
        if share > 0.55:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        daswatch.detect(archive, scheduler=scheduler[0], progress=interrupt)
    found = daswatch.detect(archive, scheduler=scheduler[0], progress=lambda stage, share: shares.append(share))
    assert_same_events(found, single)
    assert [one.second_stage for one in threats(found)] == [
        pytest.approx(one.second_stage, abs=0.02) for one in threats(single)
    ]
    assert shares[1] > 0.6 and not list(tmp_path.iterdir())
    assert (found.coverage.summary(), found.coverage.caveats()) == (
        single.coverage.summary(),
        single.coverage.caveats(),
    )


def test_workers_a_single_run_and_the_monitor_raise_the_same_alarms_and_faults(scheduler, run, tmp_path, monkeypatch):
    """With a zone that vehicles cross, a dead stretch, a long gap, a cut near the usual level, and a resume."""
    layout = Layout(200, 5, 120)
    staged = [Threat("digging", 50, 85, 150, 22), Threat("footsteps", 170, 210, 60, 22, 1.4)]
    block = whole(Scene(Site.draw(900_003, layout, 20), 2, 300, staged, weather=False))
    block.samples[20_000:26_000, 45:55] = 0
    block.samples[40_000:, 90:] = np.random.default_rng(0).normal(0, 0.2, block.samples[40_000:, 90:].shape)
    block.samples[52_000:, 70:] = 0
    write_files(tmp_path / "recordings", block.cut(0, 30_000), 7.3)
    write_files(tmp_path / "recordings" / "later", replace(block.cut(30_000), start=at(750)), 7.3)
    zone = '[[zones]]\nname = "Gate"\nfrom_m = 300\nto_m = 320\nalarm_on = ["vehicle"]'
    site = site_file(tmp_path, f'{zone}\n[source]\nreplay = "recordings"\nspeed = inf')

    def alarms(*options):
        assert run("detect", "recordings", "--site", site, "--out", "a.jsonl", *options).status == 0
        return facts(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))

    def facts(rows):
        return sorted((row["class"], row["start"], row["end"][:19], row["state"], row["zone"] or "") for row in rows)

    alone = alarms()
    assert {row[0] for row in alone} >= {"vehicle", "digging", "footsteps", "dead_stretch", "data_loss", "fibre_cut"}
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "SAVE_S", 0)
        add = cluster.RunRecord.add
        patch.setattr(cluster.RunRecord, "add", lambda *told: add(*told) or told[0].log.stem != "1" or sys.exit(9))
        assert run("detect", "recordings", "--site", site, "--out", "a.jsonl", "--scheduler", scheduler[0]).status == 9
    assert alarms("--scheduler", scheduler[0]) == alone
    with Monitor(load_site(site)) as monitor:
        monitor.run()
    assert facts(stored(tmp_path)) == alone


def test_a_killed_worker_costs_only_time(archive, single, scheduler):
    address, workers = scheduler
    found = daswatch.detect(archive, scheduler=address, progress=lambda stage, share: share and workers[0].kill())
    assert workers[0].wait() < 0
    assert_same_events(found, single)


@pytest.mark.slow
def test_local_workers_apply_a_site(archive, single, run, tmp_path):
    site = site_file(tmp_path, '[[zones]]\nname = "Path"\nfrom_m = 285\nto_m = 305\nseverity = "critical"')
    environment = dict(os.environ)
    outcome = run("detect", archive, "--workers", 1, "--site", site, "--out", "a.jsonl")
    assert dict(os.environ) == environment
    rows = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert outcome.status == 0
    assert {row["class"] for row in rows} == {"data_loss", *(event.label for event in threats(single))}
    assert [row["zone"] for row in rows if row["class"] == "footsteps"] == ["Path"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--workers", 0], "at least 1"),
        (["--workers", 2, "--scheduler", "tcp://127.0.0.1:1"], "only one of"),
        (["--workers", 2, "--report", "r.html"], "no --report"),
    ],
)
def test_what_workers_cannot_do_is_refused(archive, run, options, said):
    outcome = run("detect", archive, *options)
    assert outcome.status == 2 and said in outcome.err

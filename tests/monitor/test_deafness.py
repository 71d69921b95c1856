import json
from dataclasses import replace

import httpx
import numpy as np
import pytest
from helpers import noise
from receivers import wait_for
from sites import FOLDER, examined, running, site_file, stored, write_files

from daswatch.console.hosting import ConsoleHost
from daswatch.monitor import spot_tests


@pytest.mark.usefixtures("no_waiting")
def test_a_deaf_stretch_is_a_fault_until_it_is_accepted_and_spot_tests_leave_no_trace(tmp_path, run, monkeypatch):
    monkeypatch.setattr(spot_tests, "EVERY_S", 50)
    monkeypatch.setattr(spot_tests, "MOST_BUSY_SHARE", 99)
    block = noise(250, 50, spacing_m=10, first_channel_m=0)
    block = replace(
        block, samples=block.samples * np.where(abs(block.layout.positions_m - 250) < 40, np.float32(30), 1)
    )
    site = site_file(tmp_path, f"{FOLDER}silence_s = 9999\n[console]\nport = 0")
    write_files(tmp_path / "in", block, only=range(19))
    with running(site) as monitor:
        examined(monitor, 190)
    run("detect", tmp_path / "in", "--site", site, "--out", tmp_path / "alarms.jsonl")
    (offline,) = map(json.loads, (tmp_path / "alarms.jsonl").read_text().splitlines())
    with running(site) as monitor, ConsoleHost(monitor) as host:
        write_files(tmp_path / "in", block, only=[19])
        examined(monitor, 200)
        (fault,) = stored(tmp_path)
        assert (fault["id"], fault["class"], fault["severity"], fault["revision"]) == (
            offline["id"],
            "deaf_stretch",
            "medium",
            1,
        )
        assert (fault["position_m"], fault["end_position_m"]) == pytest.approx((215, 285), abs=20)
        run("accept", site, "--by", "Ola")
        wait_for(lambda: not any(alarm.ongoing for alarm in monitor.service.alarms))
        write_files(tmp_path / "in", block, only=range(20, 25))
        examined(monitor, 250)
        wait_for(lambda: monitor.fibres[0].spot_tests.made)
        headers = {"Authorization": f"Bearer {host.access.keys[1].key}"}
        (fibre,) = httpx.get(f"{host.address}/api/sensitivity", headers=headers, trust_env=False).json()["fibres"]
    chances = {
        is_accepted: [one["chance"] for one in fibre["stretches"] if one["accepted"] == is_accepted]
        for is_accepted in (True, False)
    }
    assert min(chances[True]) < 0.3 and min(chances[False]) > 0.8 and fibre["spot_tests"]["correction_db"]
    assert [row["state"] for row in stored(tmp_path)] == ["ended"] and stored(tmp_path, "events") == []
    assert "noisy" in [row["state"] for row in stored(tmp_path, "cover")]

"""Changing a site while it runs, and backing it up."""

import json
import shutil
import stat
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from helpers import at, noise
from receivers import Webhook, free_port, wait_for
from sites import FOLDER, classes, examined, running, site_file, stored, write_files

import daswatch
from daswatch.console.hosting import ConsoleHost
from daswatch.monitor import reloading

SOURCE = FOLDER + "silence_s = 9999\n"
CONSOLE = "[console]\nport = 0\n"
YARD = '[[zones]]\nname = "Yard"\nfrom_m = 0\nto_m = 100\nseverity = "critical"\nsensitivity = 2\n'

pytestmark = pytest.mark.usefixtures("no_waiting")


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch, tmp_path):
    monkeypatch.setattr(reloading, "LOOK_S", 0.05)
    (tmp_path / "in").mkdir()


def edit(monitor, text):
    before = monitor.settings
    site_file(monitor.site.path.parent, text)
    wait_for(lambda: monitor.settings is not before and not monitor.troubles, 20)


def going_on(monitor):
    return {alarm.label: alarm for alarm in monitor.service.alarms if alarm.ongoing}


def client_of(host, key=None):
    headers = {"Authorization": f"Bearer {key or host.access.keys[0].key}"}
    return httpx.Client(base_url=host.address, headers=headers, trust_env=False)


def logged(run, site):
    return [json.loads(line) for line in run("changes", site, "--json").out.splitlines()]


def test_edits_take_effect_with_no_gap_and_no_lost_track(tmp_path, recording, expected, run):
    (route := tmp_path / "route.csv").write_text("distance_m,lat,lon,kp\n0,60,10,4\n1000,60.0089,10,5\n")
    site = site_file(tmp_path, SOURCE)
    with running(site) as monitor, Webhook() as hook:
        write_files(tmp_path / "in", recording, only=range(3))
        examined(monitor, 30)
        edited = f'route = "route.csv"\n{YARD}[[ignore]]\nfrom_m = 300\nto_m = 400\n{SOURCE}'
        edit(monitor, f'{edited}[[outputs]]\nwebhook = "{hook.url}/t0ken"')
        before = monitor.settings
        route.write_text("distance_m,lat,lon,kp\n0,60,10,7\n1000,60.0089,10,8\n")
        wait_for(lambda: monitor.settings is not before)
        write_files(tmp_path / "in", recording, only=[3, 4])
        examined(monitor, 50)
        wait_for(lambda: "escalated" in [message["change"] for message in hook.messages])
    rows = stored(tmp_path)
    assert [row["id"] for row in rows] == [event.id for event in expected]
    assert (rows[0]["severity"], rows[0]["kp"]) == ("critical", pytest.approx(7.06, abs=0.005))
    assert {row["state"] for row in stored(tmp_path, "cover")} == {"warming_up", "examined", "ignored"}
    told = " ".join(row["what"] for row in logged(run, site))
    assert 'added zone "Yard": from_m = 0.0' in told and "changed the route" in told and "t0ken" not in told


def test_a_bad_edit_keeps_the_old_settings_and_raises_system_until_it_is_mended(tmp_path, run):
    site = site_file(tmp_path, YARD + SOURCE)
    with running(site) as monitor:
        for text, said in [
            (YARD.replace("to_m", "too_m") + SOURCE, "did you mean to_m"),
            (SOURCE.replace('"in"', '"elsewhere"'), "is not a folder"),
            (YARD + CONSOLE, "would leave the fibre unwatched"),
            ('model = "none"\n' + SOURCE, "model"),
            ('device = "cpu"\n' + SOURCE, "only while the monitor is stopped"),
            (f'{SOURCE}[[outputs]]\nnotify_env = "NOT_SET"', "not set"),
        ]:
            site_file(tmp_path, text)
            wait_for(lambda said=said: said in getattr(going_on(monitor).get("system"), "detail", ""), 20)
            assert [zone.name for zone in monitor.rules[0].zones] == ["Yard"]
        edit(monitor, YARD.replace("critical", "low") + SOURCE)
        wait_for(lambda: not going_on(monitor))
    site_file(tmp_path, SOURCE)
    with running(site):
        pass
    changed, removed = logged(run, site)[-2:]
    assert changed["what"] == 'changed zone "Yard": severity from "critical" to "low"' and "site.toml" in changed["who"]
    assert removed["what"].startswith('removed zone "Yard"'), "an edit while it is stopped is logged too"


def test_fibres_come_and_go_and_a_source_can_change(tmp_path, recording):
    def fibre(name, folder):
        return f'[[fibres]]\nname = "{name}"\nsource = {{folder = "{folder}", check_clock = false, silence_s = 9999}}\n'

    for folder in ("west", "moved"):
        (tmp_path / folder).mkdir()
    write_files(tmp_path / "in", recording, only=range(3))
    write_files(tmp_path / "west", recording, only=range(3))
    with running(site_file(tmp_path, fibre("east", "in"))) as monitor:
        examined(monitor, 30, "east")
        edit(monitor, fibre("east", "moved") + fibre("west", "west"))
        write_files(tmp_path / "moved", recording, only=[3])
        examined(monitor, 40, "east")
        examined(monitor, 30, "west")
        edit(monitor, fibre("east", "moved"))
        monitor.service.save()
        states = sorted((row["fibre"], row["class"], row["state"]) for row in stored(tmp_path))
        assert not monitor.is_broken
    assert states == [
        *[("east", label, "open") for label in ("footsteps", "hammering")],
        *[("west", label, "ended") for label in ("footsteps", "hammering")],
    ]


def test_works_silence_only_their_classes_outlive_a_restart_and_end_by_themselves(tmp_path, recording, run):
    site = site_file(tmp_path, SOURCE + CONSOLE)
    works = {"reason": "Fence", "classes": ["hammering"], "from_m": 0, "to_m": 320, "end": at(33).isoformat()}
    write_files(tmp_path / "in", recording, only=[0])
    with running(site) as monitor, ConsoleHost(monitor) as host, client_of(host) as client:
        examined(monitor, 10)
        for change, said in [
            ({"end": None}, "end"),
            ({"end": at(5).isoformat()}, "after now"),
            ({"end": "2099-01-01T00:00:00Z"}, "at most 366 days"),
            ({"end": "2026-03-14T12:00:00"}, "needs a Z"),
            ({"classes": ["fibre_cut"]}, "cannot be silenced"),
            ({"to_m": -5}, "must be above"),
            ({"from_m": None, "to_m": None, "from_kp": 1, "to_kp": 2}, "kilometre posts"),
            ({"fibre": "east"}, "fibre"),
            ({"reason": " "}, "reason"),
        ]:
            answer = client.post("/api/works", json=works | change)
            assert answer.is_client_error and said in answer.json()["detail"], answer.text
        assert client_of(host, host.access.keys[1].key).post("/api/works", json=works).status_code == 403
        added = client.post("/api/works", json=works).json()
    with running(site) as monitor, ConsoleHost(monitor) as host, client_of(host) as client:
        write_files(tmp_path / "in", recording, only=[1, 2])
        examined(monitor, 30)
        assert client.get("/api/works").json() == [added] and list(going_on(monitor)) == ["footsteps"]
        assert client.get("/api/live").json()["silenced"][0]["title"] == "planned works: Fence"
        write_files(tmp_path / "in", recording, only=[3])
        examined(monitor, 40)
        assert client.get("/api/works").json() == [] and "hammering" in going_on(monitor)
        last = [row for row in client.get("/api/changes").json() if row["subject"] == "works"]
    assert [row["who"] for row in last] == ["operator key"] and "Fence" in last[0]["what"]


def test_shelving_ends_an_alarm_which_opens_again_when_the_shelving_is_ended(tmp_path, recording):
    write_files(tmp_path / "in", recording, 5, only=range(5))
    with (
        running(site_file(tmp_path, SOURCE + CONSOLE)) as monitor,
        ConsoleHost(monitor) as host,
        client_of(host) as client,
    ):
        examined(monitor, 25)
        alarm = going_on(monitor)["hammering"]
        monitor.service.act(alarm.id, "false_alarm", "Ola")
        spot = {"reason": "Pump", "classes": "hammering", "from_m": 30, "to_m": 90, "shelved": True}
        id = client.post("/api/works", json=spot | {"end": at(3600).isoformat()}).json()["id"]
        write_files(tmp_path / "in", recording, 5, only=[5])
        examined(monitor, 30)
        assert "hammering" not in going_on(monitor)
        assert [client.delete(f"/api/works/{one}").status_code for one in (id, id, "none")] == [204, 204, 404]
        write_files(tmp_path / "in", recording, 5, only=[6])
        examined(monitor, 35)
        history = client.get(f"/api/alarms/{alarm.id}").json()["history"]
        assert going_on(monitor)["hammering"].life.state == "open"
    assert ("ended", "shelved: Pump") in [(row["change"], row["note"]) for row in history]


def test_live_works_start_now_and_never_hide_a_cut(tmp_path):
    now = datetime.now(UTC)
    block = replace(noise(14, 100, spacing_m=3.2, first_channel_m=0), start=now)
    block.samples[2200:, 40:] = 0
    with running(site_file(tmp_path, f'[source]\nfolder = "in"\n{CONSOLE}')) as monitor, ConsoleHost(monitor) as host:
        works = {"reason": "Road", "classes": ["digging"], "from_m": 0, "to_m": 400}
        added = client_of(host).post("/api/works", json=works | {"end": (now + timedelta(hours=1)).isoformat()}).json()
        write_files(tmp_path / "in", block, 14)
        wait_for(lambda: "fibre_cut" in going_on(monitor))
    assert now <= datetime.fromisoformat(added["start"]) <= datetime.now(UTC)


def test_keys_and_the_console_change_while_it_runs_and_signing_out_outlives_a_restart(tmp_path, run):
    site = site_file(tmp_path, SOURCE + CONSOLE)
    keys = tmp_path / "north-keys.json"
    night = {"role": "operator", "key": "a long enough key for the night", "name": "Night shift"}
    with running(site) as monitor, ConsoleHost(monitor) as host:
        old_key = host.access.keys[0].key
        keys.write_text("[{")
        wait_for(lambda: "system" in going_on(monitor))
        assert client_of(host, old_key).get("/api/site").is_success
        keys.write_text(json.dumps([night]))
        wait_for(lambda: not going_on(monitor))
        assert client_of(host, old_key).get("/api/site").status_code == 401
        port = free_port()
        edit(monitor, f"{SOURCE}[console]\nport = {port}")
        wait_for(lambda: host.address.endswith(str(port)))
        cookies = []
        for _ in range(2):
            cookies.append(dict(httpx.post(f"{host.address}/sign-in", json=night, trust_env=False).cookies))
        httpx.post(f"{host.address}/sign-out", cookies=cookies[0], trust_env=False)
    with running(site) as monitor, ConsoleHost(monitor) as host:
        answers = [httpx.get(f"{host.address}/api/site", cookies=one, trust_env=False) for one in cookies]
    assert [answer.status_code for answer in answers] == [401, 200]
    users = [row["what"] for row in logged(run, site) if row["subject"] == "users"]
    assert (
        users[-1].startswith("added user Night shift") and night["key"] not in str(users) and old_key not in str(users)
    )


def test_a_mended_route_sends_the_new_place_of_a_cut(tmp_path):
    block = noise(20, 100, spacing_m=3.2, first_channel_m=0)
    block.samples[2200:, 40:] = 0
    (route := tmp_path / "route.csv").write_text("distance_m,lat,lon,kp\n0,60,10,0\n1000,60.0089,10,1\n")
    site = site_file(tmp_path, f'route = "route.csv"\n{SOURCE}')
    write_files(tmp_path / "in", block, 5, only=range(3))
    with running(site) as monitor:
        told = wait_for(lambda: going_on(monitor).get("fibre_cut"))
        before = monitor.settings
        route.write_text("distance_m,lat,lon,kp\n0,60,10,11\n1000,60.0089,10,12\n")
        wait_for(lambda: monitor.settings is not before)
        write_files(tmp_path / "in", block, 5, only=[3])
        examined(monitor, 20)
        cut = going_on(monitor)["fibre_cut"]
    assert cut.revision == told.revision + 1 and cut.kp == pytest.approx(11.128, abs=0.005)


def test_bad_keys_fail_the_check_but_stop_no_watching(tmp_path, run):
    site = site_file(tmp_path, SOURCE + CONSOLE)
    (keys := tmp_path / "north-keys.json").write_text("[{")
    assert "north-keys.json" in run("monitor", site, "--check").err
    with running(site) as monitor, ConsoleHost(monitor) as host:
        wait_for(lambda: "system" in going_on(monitor))
        keys.unlink()
        wait_for(lambda: host.settings and not going_on(monitor))


def test_the_check_shows_and_questions_an_extent_and_a_corridor_in_kilometres(tmp_path, run):
    fibre = 'fibres = [{name = "east", source = {folder = "in"}, to_m = 20.400}]\n'
    outcome = run("monitor", site_file(tmp_path, f"{fibre}{YARD}corridor_m = 0.015"), "--check")
    assert "beyond 20 m" in outcome.out and "high over 0.015 m from the cable; sensitivity 2" in outcome.out
    assert "fibres[1].to_m leaves only 20 m" in outcome.err and "corridor of 0.015 m" in outcome.err


def test_a_backup_of_a_running_site_is_restored_elsewhere_and_goes_on(tmp_path, recording, expected, run):
    (home := tmp_path / "home").mkdir()
    (tmp_path / "route.csv").write_text("distance_m,lat,lon\n0,60,10\n1000,60.0089,10\n")
    daswatch.load_model().save(tmp_path / "model")
    source = SOURCE.replace('"in"', f"'{tmp_path / 'in'}'")
    site = site_file(home, f"route = '../route.csv'  # surveyed\nmodel = '{tmp_path / 'model'}'\n{source}{CONSOLE}")
    write_files(tmp_path / "in", recording, only=range(3))
    with running(site) as monitor, ConsoleHost(monitor) as host:
        examined(monitor, 30)
        key = host.access.keys[0].key
        monitor.service.act(expected[0].id, "acknowledge", "Ola")
        monitor.evidence.writer.submit(int).result()
        assert run("backup", site, "--out", tmp_path / "copy").status == 0
        assert "holds something already" in run("backup", site, "--out", tmp_path / "copy").err
        assert "which the monitor uses" in run("backup", site, "--out", tmp_path / "in" / "copy").err
    for folder in (home, tmp_path / "model"):
        shutil.rmtree(folder)
    (tmp_path / "route.csv").unlink()
    restored = (tmp_path / "copy").rename(tmp_path / "restored")
    assert "# surveyed" in (restored / "site.toml").read_text() and stat.S_IMODE(restored.stat().st_mode) == 0o700
    write_files(tmp_path / "in", recording, only=[3, 4])
    with running(restored / "site.toml") as monitor, ConsoleHost(monitor) as host:
        examined(monitor, 50)
        assert client_of(host, key).get(f"/api/alarms/{expected[0].id}/waterfall.png").is_success
    rows = stored(restored)
    assert classes(rows) == ["footsteps", "hammering"] and rows[0]["acknowledged"] and rows[0]["latitude"]
    assert rows[0]["end"] > "2026-03-14T09:00:35"

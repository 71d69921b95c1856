import csv
import io
import shutil
import ssl
import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import noise
from PIL import Image
from receivers import make_certificate, wait_for
from scipy.io import wavfile
from sites import site_file, stored, write_files


def waterfall(client, **query):
    answer = client.get("/api/waterfall", params=query)
    return np.frombuffer(answer.content, np.uint8).reshape(-1, query["pixels"], 3), float(answer.headers["X-End"])


def test_only_the_door_and_healthz_are_open_and_viewers_change_nothing(console):
    stranger, viewer = console.client(), console.client("viewer")
    paths = viewer.get("/api/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path not in ("/sign-in", "/healthz")]
    assert len(routes) > 25
    for method, path in [*routes, ("get", "/api/openapi.json"), ("get", "/static/app.js"), ("get", "/api/nothing")]:
        assert stranger.request(method, path).status_code == 401, path
        if method != "get" and path != "/sign-out":
            assert viewer.request(method, path, json={"action": "acknowledge"}).status_code == 403, path
    assert stranger.get("/").headers["location"] == "sign-in" and stranger.get("/healthz").json() == {"status": "ok"}
    assert stranger.get("/api/alarms", headers={"Authorization": "Bearer"}).status_code == 401
    assert (console.folder / "north-keys.json").stat().st_mode & 0o077 == 0
    assert 'daswatch_alarms_waiting{severity="critical"} 1.0' in viewer.get("/metrics").text


def test_a_session_is_of_no_use_to_other_sites_or_after_signing_out(console):
    client = console.client()
    assert client.post("/sign-in", json={"name": "Kim", "key": "guess"}).status_code == 401
    cookie = client.post("/sign-in", json={"name": "Kim", "key": console.keys["operator"]}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and console.keys["operator"] not in cookie
    path, action = f"/api/alarms/{client.get('/api/alarms').json()[0]['id']}", {"action": "acknowledge"}
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert client.post(path, json=action, headers=headers).status_code == 403
    assert client.post(path, json=action | {"note": "x" * 70_000}).status_code == 413
    answer = client.post(path, json=action, headers={"Origin": console.address})
    assert answer.json()["state"] == "acknowledged" and "access-control-allow-origin" not in answer.headers
    assert client.get(path).json()["history"][-1]["who"] == "Kim"
    kept = dict(client.cookies)
    client.post("/sign-out")
    assert console.client(cookies=kept).get(path).status_code == 401


def test_an_alarm_has_its_evidence_and_only_a_false_one_teaches_background(console):
    client = console.client("operator")
    walker, hammering = client.get("/api/alarms").json()
    assert client.get("/api/alarms", params={"limit": 1, "after": walker["id"]}).json() == [hammering]
    assert client.get("/api/alarms", params={"class": "footsteps"}).json() == [walker]
    assert "must be like" in client.get("/api/alarms?since=yesterday").json()["detail"]
    path = f"/api/alarms/{hammering['id']}"
    scores = client.get(path).json()["second_stage"]
    assert max(scores, key=scores.get) == "hammering"
    assert client.get(f"{path}/waveform").json()["position_m"] == pytest.approx(60, abs=10)
    assert all(
        Image.open(io.BytesIO(client.get(f"{path}/{name}.png").content)).width > 99
        for name in ("waterfall", "spectrogram")
    )
    rate_hz, sound = wavfile.read(io.BytesIO(client.get(f"{path}/audio.wav").content))
    assert 220 < np.abs(np.fft.rfft(sound)).argmax() * rate_hz / len(sound) < 330
    assert client.post(path, json={"action": "correct", "class": "ghost"}).status_code == 400

    def taught():
        return [row["class"] for row in csv.DictReader(client.get("/api/labels.csv").text.splitlines())]

    for action, labels in (
        ("acknowledge", []),
        ("false_alarm", ["background"]),
        ("real", ["hammering"]),
        ("correct", ["digging"]),
    ):
        client.post(path, json={"action": action, "class": "digging"}).raise_for_status()
        assert taught() == labels


def test_a_route_that_no_samples_come_from_is_blind(start, tmp_path):
    (tmp_path / "route.csv").write_text("distance_m,lat,lon\n0,60,10\n5000,60.044,10\n")
    write_files(tmp_path / "in", noise(12, 30, spacing_m=10, first_channel_m=0))
    with start(tmp_path, 'route = "route.csv"') as console:
        console.examined(12)
        (line,) = console.client("viewer").get("/api/live").json()["line"]
    assert [(one["state"], one["to_m"]) for one in line["stretches"]] == [("watched", 295), ("blind", 5000)]


def test_a_store_of_the_first_release_is_served_whole(start, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "stored" / "1" / "north.db", tmp_path)
    with start(tmp_path, source="") as console:
        client = console.client("viewer")
        for table in ("events", "alarms"):
            rows = client.get(f"/api/{table}").json()[::-1]
            assert rows and all(
                row.items() >= kept.items() for row, kept in zip(rows, stored(tmp_path, table), strict=True)
            )
        assert all(client.get(f"/api/alarms/{row['id']}").json()["history"] for row in rows)


@pytest.mark.parametrize("hangs_in", ["_examine", "_take_up_changes"])
def test_a_fibre_that_is_behind_or_hangs_is_not_green_and_its_cut_still_shows(start, tmp_path, monkeypatch, hangs_in):
    block = noise(40, 100, spacing_m=4, first_channel_m=0)
    block.samples[3000:, 75:] = 0
    write_files(tmp_path / "in", block, only=range(3))
    with start(tmp_path) as console:
        console.examined(30)
        (fibre,) = console.monitor.fibres
        client = console.client("viewer")

        def states():
            (line,) = client.get("/api/live").json()["line"]
            return [one["state"] for one in line["stretches"]]

        with monkeypatch.context() as patch:
            patch.setattr(type(fibre.source), "behind", True)
            wait_for(lambda: states() == ["waiting", "blind"])
        wait_for(lambda: states() == ["watched", "blind"])
        released = threading.Event()
        hung = threading.Event()
        monkeypatch.setattr(fibre, hangs_in, lambda *_: hung.set() or released.wait(60))
        monkeypatch.setattr("daswatch.monitor.supervision.BEHIND_FOR_S", 0.5)
        try:
            write_files(tmp_path / "in", block, only=[3])
            assert hung.wait(30)
            wait_for(lambda: not fibre.source.behind and states() == ["waiting", "blind"])
        finally:
            released.set()


def test_the_typed_rows_have_every_key_of_the_store(console):
    client = console.client("viewer")
    listed = client.get("/api/alarms").json()[-1]
    assert listed == console.monitor.store.row("alarms", listed["id"]) | {"answered_by": None, "notes": ""}


def test_a_weak_event_shows_on_a_long_fibre_and_on_its_own_channel(start, tmp_path):
    block = noise(14, 8000, spacing_m=3.2, first_channel_m=0)
    block.samples[2400:2420, 5001] *= 8
    write_files(tmp_path / "in", block)
    with start(tmp_path) as console:
        console.examined(14)
        client = console.client("viewer")
        whole, end_s = waterfall(client, from_m=0, to_m=25_600, pixels=400, step=10, lines=8)
        assert np.unravel_index(whole[:, :, 2].argmax(), (8, 400)) == (3, 250)
        close, _ = waterfall(client, from_m=3.2 * 4989.5 + 0.01, to_m=3.2 * 5009.5, pixels=20, step=10, lines=8)
        assert np.flatnonzero(close[3, :, 2] > 90).tolist() == [11]
        assert len(waterfall(client, from_m=0, to_m=99, pixels=9, since_s=end_s - 1)[0]) == 10


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_by_certificate_files(start, tmp_path):
    make_certificate(tmp_path)
    with start(tmp_path, console='certificate = "c.pem"\nprivate_key = "k.pem"') as console:
        client = console.client(verify=ssl.create_default_context(cafile=tmp_path / "c.pem"))
        assert (
            "Secure"
            in client.post("/sign-in", json={"name": "Kim", "key": console.keys["viewer"]}).headers["set-cookie"]
        )


def test_an_open_port_in_the_clear_is_refused(run, tmp_path):
    assert (
        "console.host: beyond this machine"
        in run("monitor", site_file(tmp_path, '[console]\nhost = "0.0.0.0"'), "--check").err
    )


def test_a_fault_shows_everywhere_and_cannot_be_closed_while_it_lasts(start, tmp_path):
    block = noise(30, 100, spacing_m=4, first_channel_m=0)
    block.samples[3000:, 75:] = 0
    write_files(tmp_path / "in", block)
    with start(tmp_path) as console:
        console.examined(30)
        client = console.client("operator")
        (fibre,) = client.get("/api/cover").json()["fibres"]
        assert [(one["state"], one["to_m"]) for one in fibre["stretches"]] == [("examined", 300), ("cut", 398)]
        assert client.get("/healthz").json() == {"status": "degraded"}
        assert 'daswatch_unwatched_metres{fibre=""} 98.0' in client.get("/metrics").text
        path = f"/api/alarms/{client.get('/api/alarms').json()[0]['id']}"
        assert client.post(path, json={"action": "false_alarm"}).status_code == 409
        assert client.post(path, json={"action": "acknowledge", "revision": 0}).status_code == 409
        assert client.post(path, json={"action": "acknowledge", "revision": 1}).json()["state"] == "acknowledged"
        assert client.post("/api/cover/accept", json={"fibre": "east"}).status_code == 400
        assert client.post("/api/cover/accept", json={}).status_code == 202
        wait_for(lambda: client.get("/healthz").json() == {"status": "ok"})
        assert client.post(path, json={"action": "real"}).json()["state"] == "dismissed"

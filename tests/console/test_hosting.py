"""The console behind TLS and a proxy, with map tiles, and when what it leans on fails."""

import io
import mimetypes
import os
import shutil
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect
from receivers import make_certificate, wait_for
from sites import FOLDER, write_files

from daswatch.console import archive
from daswatch.sources import folder


@contextmanager
def serving(answer):
    """`answer(request)` gives the status, the headers and the body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # the browser leaves with requests under way
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def acknowledge_one(page, console, address):
    console.raise_alarm("one", 50)
    console.sign_in(page, at=f"{address}/#alarm/one")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".state")).to_have_text("Acknowledged")


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_behind_tls_with_tiles_and_whatever_the_registry_says_of_scripts(page, start, tmp_path):
    make_certificate(tmp_path)
    mimetypes.add_type("text/plain", ".js")
    Image.new("RGB", (256, 256)).save(tile := io.BytesIO(), "PNG")
    (tmp_path / "route.csv").write_text("distance_m,lat,lon\n0,60,10\n320,60.001,10.005\n")
    with serving(lambda request: (200, [("Content-Type", "image/png")], tile.getvalue())) as tiles:
        keys = f'tiles = "{tiles}/{{z}}/{{x}}/{{y}}.png"\ntiles_credit = "<b>Maps"\n'
        keys += 'certificate = "c.pem"\nprivate_key = "k.pem"'
        with start(tmp_path, 'route = "route.csv"', keys, source="") as console:
            acknowledge_one(page, console, console.address)
            page.get_by_role("link", name="Show on map").click()
            expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
            expect(page.locator(".leaflet-control-attribution")).to_contain_text("<b>Maps")


def test_behind_a_proxy_that_adds_a_path_and_changes_the_host(page, start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)

    def forward(request):
        if not request.path.startswith("/north/"):
            return 404, [], b""
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        answer = client.send(
            httpx.Request(request.command, client.base_url.join(request.path[6:]), headers=headers, content=body)
        )
        return answer.status_code, answer.headers.multi_items(), answer.content

    with (
        serving(forward) as proxy,
        start(tmp_path, console=f'public_url = "{proxy}/north"', source="", port=port) as console,
    ):
        acknowledge_one(page, console, f"{proxy}/north")
        assert page.url == f"{proxy}/north/#alarm/one"


def test_a_share_that_hangs_starves_nothing(start, tmp_path, monkeypatch):
    hung = Future()
    monkeypatch.setattr(archive.ProcessPoolExecutor, "submit", lambda *_: hung)
    with start(tmp_path) as console, ThreadPoolExecutor(50) as askers:
        client = console.client("viewer")
        answers = [askers.submit(client.get, "/api/recordings") for _ in range(50)]
        try:
            wait_for(lambda: sum(answer.done() for answer in answers) == 50 - archive.MOST_WAITING)
            assert client.get("/api/live").status_code == 200
        finally:
            hung.set_result({"recordings": [], "problems": []})
        assert {answer.result().status_code for answer in answers} == {200, 409}


def test_a_helper_stands_back_where_there_is_no_nice(monkeypatch):
    monkeypatch.delattr(os, "nice")
    calls = []
    for module, name in (
        (archive.signal, "signal"),
        (archive.torch, "set_num_threads"),
        (archive.numba, "set_num_threads"),
    ):
        monkeypatch.setattr(module, name, lambda *values: calls.append(values))
    monkeypatch.setattr(archive.multiprocessing, "parent_process", lambda: None)
    archive.stand_back()
    assert calls.count((1,)) == 2


def test_a_folder_that_has_stopped_is_not_green(page, start, tmp_path, recording, monkeypatch):
    monkeypatch.setattr(folder, "USUAL_DELAY_S", 0)
    write_files(tmp_path / "in", recording, 1, only=range(3))
    with start(tmp_path, source=FOLDER) as console:
        console.sign_in(page)
        expect(page.locator("#health .late")).to_contain_text("no data for")
        expect(page.locator("#strip .stretch")).to_have_class("stretch waiting")


def test_a_training_that_was_stopped_says_so_after_the_restart(start, tmp_path, recording, caplog):
    write_files(tmp_path / "in", recording, only=range(4))
    with start(tmp_path) as console:
        console.examined(40)
        console.monitor.evidence.writer.submit(int).result()
        client = console.client("operator")
        client.post(f"/api/alarms/{client.get('/api/alarms').json()[0]['id']}", json={"action": "real"})
        client.post("/api/models", json={}).raise_for_status()
        assert client.post("/api/models", json={}).status_code == 400
    with start(tmp_path) as console:
        assert "stopped with the monitor" in console.client("viewer").get("/api/models").json()["error"]
    assert "stopped with the monitor" in caplog.text and "memory" not in caplog.text

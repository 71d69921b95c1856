"""The console's targets: how soon an alarm shows, what viewers cost, and history with a million events.

python benchmarks/console.py
"""

import json
import random
import shutil
import socket
import statistics
import tempfile
import threading
import time
from datetime import datetime, timedelta
from pathlib import Path

import httpx
from common import busy_fibre, machine, seconds
from live import free_port, looped, monitor, site_file
from playwright.sync_api import sync_playwright

from daswatch.simulation.scene import START
from daswatch.sources.interrogator import publish
from daswatch.store.batch import Batch
from daswatch.store.store import Store
from daswatch.types import iso

PHASE_S = 20


def client_for(folder, port):
    key = json.loads((folder / "site-keys.json").read_text())[0]["key"]
    return httpx.Client(
        base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {key}"}, trust_env=False
    ), key


def view(client, stop):
    """The page's own requests at its own pace. Five browsers on the monitor's two cores would measure the browsers."""
    query = {"from_m": 0, "to_m": 100_000, "pixels": 1600, "step": 2, "lines": 600}
    while not stop.wait(0.4):
        client.get("/api/live")
        query["since_s"] = client.get("/api/waterfall", params=query).headers["X-End"]


def viewers(folder):
    address, port, done = f"tcp://127.0.0.1:{free_port()}", free_port(), threading.Event()
    blocks = publish(looped(busy_fibre(100_000, 30, every_m=10_000), 1000, 1.6, START, 9999), address, 1, done)
    with monitor(site_file(folder, f'optodas = "{address}"', more=f"[console]\nport = {port}")):
        (client, key), costs = client_for(folder, port), {"nobody": [], "five viewers": [], "a stalled browser": []}
        (publisher := threading.Thread(target=lambda: sum(1 for _ in blocks))).start()

        def totals():
            lines = dict(line.rsplit(" ", 1) for line in client.get("/metrics").text.splitlines() if line[0] != "#")
            return [float(lines[f"daswatch_{name}_seconds_total"]) for name in ("busy", "examined")]

        time.sleep(45)
        for name in [*costs] * 3:
            stop, before = threading.Event(), totals()
            for _ in range(5 * (name == "five viewers")):
                threading.Thread(target=view, args=(client_for(folder, port)[0], stop)).start()
            with socket.create_connection(("127.0.0.1", port)) as stalled:
                if name == "a stalled browser":  # it asks for 7 MB, and never reads
                    asked = "GET /api/waterfall?from_m=0&to_m=99999&pixels=4000 HTTP/1.1\r\nHost: x\r\n"
                    asked += f"Authorization: Bearer {key}\r\n\r\n"
                    stalled.sendall(asked.encode())
                time.sleep(PHASE_S)
            stop.set()
            busy_s, examined_s = (now - then for now, then in zip(totals(), before, strict=True))
            costs[name].append(round(1000 * busy_s / examined_s, 1))
        done.set()
        publisher.join()
    for name, own in costs.items():
        ratio = statistics.median(own) / statistics.median(costs["nobody"])
        print(f"100 km, with {name}: {own} ms of detection for each second of data; {ratio:.2f} times")


def showing(folder):
    address, port, delays = f"tcp://127.0.0.1:{free_port()}", free_port(), {}
    blocks = publish(
        looped(busy_fibre(4000, 60, 200, 5, every_m=1000), 200, 5, START, 24), address, 1, threading.Event()
    )
    with (
        monitor(site_file(folder, f'optodas = "{address}"', more=f"[console]\nport = {port}")),
        sync_playwright() as playwright,
    ):
        (client, key), page = (
            client_for(folder, port),
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
        )
        page.goto(f"{client.base_url}/sign-in#key={key}&name=Timer")
        (publisher := threading.Thread(target=lambda: sum(1 for _ in blocks))).start()
        page.wait_for_selector("#alarms")
        while publisher.is_alive():
            for link in page.evaluate("[...document.querySelectorAll('a.alarm')].map((card) => card.hash)"):
                delays.setdefault(link.split("/")[1], time.time())
            time.sleep(0.02)
        opened = {
            id: datetime.fromisoformat(client.get(f"/api/alarms/{id}").json()["history"][0]["time"]) for id in delays
        }
    print("From an alarm to its card, s:", sorted(round(delays[id] - opened[id].timestamp(), 2) for id in delays))


def history(folder):
    rng, store, port = random.Random(0), Store(folder / "site.db", write=True), free_port()
    store.database.open()
    place = {"position_m": 1200.5, "end_position_m": 1310.5, "latitude": 59.9012345, "longitude": 10.7012345}
    alike = place | {"score": 0.9, "model": 16 * "0", "alarm": None, "reason": "harmless" * 15}
    for first in range(0, 1_000_000, 100_000):
        rows = [
            {
                "id": f"{rng.getrandbits(64):016x}",
                "start": iso(START + timedelta(seconds=30 * k)),
                "end": iso(START + timedelta(seconds=30 * k + 9)),
            }
            | alike
            | {"class": "digging" if rng.random() < 0.001 else "vehicle", "zone": rng.choice(["Yard", "Road", None])}
            for k in range(first, first + 100_000)
        ]
        store.record(Batch(events=rows))
    store.database.close()
    with monitor(site_file(folder, 'optodas = "tcp://127.0.0.1:1"', more=f"[console]\nport = {port}")):
        client = client_for(folder, port)[0]
        for query in (
            "",
            "class=digging",
            "zone=Yard",
            "zone=Yard&class=digging",
            "zone=Yard&class=none",
            "zone=none&class=vehicle",
            "until=2026-04-01",
            f"after={rows[0]['id']}",
        ):
            print(
                f"A million events, ?{query}: "
                f"{1000 * seconds(lambda q=query: client.get(f'/api/events?{q}').raise_for_status()):.0f} ms"
            )


if __name__ == "__main__":
    print(machine())
    for job in (history, showing, viewers):
        with tempfile.TemporaryDirectory() as work:
            job(Path(work))

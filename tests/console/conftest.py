import json
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from helpers import at
from playwright.sync_api import expect, sync_playwright
from sites import FOLDER, examined, running, site_file, write_files

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.life_cycle import Happening
from daswatch.console.hosting import ConsoleHost
from daswatch.monitor.service import Monitor

ZONE = "<img src=x onerror=alert(1)>=Yard"

expect.set_options(timeout=20_000)


@dataclass
class Console:
    folder: Path
    monitor: Monitor
    address: str
    keys: dict

    def client(self, role=None, **options):
        headers = {"Authorization": f"Bearer {self.keys[role]}"} if role else {}
        return httpx.Client(base_url=self.address, headers=headers, trust_env=False, timeout=120, **options)

    def examined(self, seconds):
        examined(self.monitor, seconds)

    def sign_in(self, page, role="operator", at=None):
        page.goto(at or self.address)
        page.get_by_label("Your name").fill("Kim")
        page.get_by_label("Key").fill(self.keys[role])
        page.keyboard.press("Enter")
        expect(page.locator("#site-name")).to_have_text("North")

    def raise_alarm(self, id, place_m, severity="high", label="digging", from_m=None):
        """It goes on, since no samples come that could end it."""
        service = self.monitor.service
        with service.lock:
            tracker = service.trackers[None]
            zones = tracker.rules.zones_between(*sorted((from_m or place_m, place_m)))
            place = tracker.rules.placed(from_m or place_m, place_m) | {"zones": zones, "zone": next(iter(zones), None)}
            alarm = Alarm(id=id, label=label, start=at(0), end=at(30), severity=severity, events=[id], **place)
            tracker.tell(alarm, Happening.OPENED)
        service.flush()

    def changes(self, id):
        return [(row["change"], row["note"]) for row in self.monitor.store.history(id)[1:]]


@pytest.fixture(scope="session")
def start():
    @contextmanager
    def start(folder, text="", console="", source=FOLDER + "silence_s = 9999", port=0):
        (folder / "in").mkdir(exist_ok=True)
        site = site_file(folder, f"{text}\n{source}\n[console]\nport = {port}\n{console}")
        with running(site) as monitor, ConsoleHost(monitor) as host:
            keys = {one["role"]: one["key"] for one in json.loads((folder / "north-keys.json").read_text())}
            yield Console(folder, monitor, host.address, keys)

    return start


@pytest.fixture
def console(start, tmp_path, recording):
    """With two alarms going on, the hammering in a zone whose name is markup."""
    (tmp_path / "route.csv").write_text("distance_m,lat,lon\n0,60,10\n150,60.001,10.001\n320,60.001,10.004\n")
    write_files(tmp_path / "in", recording, only=range(4))
    zone = f'route = "route.csv"\n[[zones]]\nname = "{ZONE}"\nfrom_m = 0\nto_m = 100\nseverity = "critical"'
    with start(tmp_path, zone) as console:
        console.examined(40)
        console.monitor.evidence.writer.submit(int).result()
        yield console


@pytest.fixture(scope="module")
def browser():
    """While Playwright is open its event loop runs in this thread, and no other test could call `asyncio.run`."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """It fails the test on any script error, dialog or request to another address."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}, ignore_https_errors=True), []
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("http://127.0.0.1", "https://127.0.0.1", "data:")) or faults.append(request)
        ),
    )
    yield page
    context.close()
    assert not faults

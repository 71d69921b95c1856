import json
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import sync_playwright
from sites import FOLDER, examined, running, site_file, write_files

from daswatch.console.hosting import ConsoleHost
from daswatch.monitor.service import Monitor

ZONE = "<img src=x onerror=alert(1)>=Yard"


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


@pytest.fixture(scope="session")
def start():
    @contextmanager
    def start(folder, text="", console="", source=FOLDER + "silence_s = 9999"):
        (folder / "in").mkdir(exist_ok=True)
        site = site_file(folder, f"{text}\n{source}\n[console]\nport = 0\n{console}")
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


@pytest.fixture(scope="session")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """It fails the test on any script error, dialog or request to another address."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.on(
        "pageerror", lambda error: "Failed to fetch" in error.message or faults.append(error)
    )  # the server has stopped
    page.on("dialog", faults.append)
    page.on("request", lambda request: request.url.startswith(("http://127.0.0.1", "data:")) or faults.append(request))
    yield page
    context.close()
    assert not faults

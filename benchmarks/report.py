"""How long `daswatch report` takes on a year of 100 km, and on a tenth of it.

python benchmarks/report.py
"""

import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from daswatch.alarms.alarm import Alarm, Change
from daswatch.alarms.life_cycle import Happening
from daswatch.cover.findings import Reason
from daswatch.cover.ledger import Entry
from daswatch.store.batch import Batch
from daswatch.store.store import Store

START = datetime(2025, 1, 1, tzinfo=UTC)
LENGTH_M = 100_000
ALARMS_A_DAY = 480  # 0.2 for each km-hour
CHANGES_A_DAY = 300  # of the ledger, as faded channels come and go; each makes three rows


def a_day(rng, number):
    batch = Batch()
    morning = START + timedelta(days=number)
    for k in range(ALARMS_A_DAY):
        start = morning + timedelta(days=rng.random())
        place = {"position_m": rng.uniform(0, LENGTH_M), "zone": f"Zone {rng.integers(30)}"}
        label = str(rng.choice(["footsteps", "machinery", "digging"]))
        alarm = Alarm(id=f"{number}-{k}", label=label, start=start, end=start, severity="high", **place)
        for happening in (Happening.OPENED, Happening.CLOSED_AS_FALSE, Happening.ENDED):
            alarm = alarm.after(happening, start := start + timedelta(seconds=rng.exponential(40)))
            batch.add_change(Change(alarm, happening.change, start))
    times_s = morning.timestamp() + np.linspace(0, 86400, CHANGES_A_DAY + 1)
    for k, place_m in enumerate(rng.uniform(100, LENGTH_M - 100, CHANGES_A_DAY).round()):
        spans = ((0, place_m), (place_m, place_m + 5), (place_m + 5, LENGTH_M))
        for reason, span in zip((Reason.EXAMINED, Reason.MASKED, Reason.EXAMINED), spans, strict=True):
            batch.add_cover("", Entry(reason, span, times_s[k], times_s[k + 1]))
    batch.add_cover("", Entry(Reason.DEAF, (5000, 5100), times_s[9] + 1, times_s[12]))
    return batch


def main():
    with tempfile.TemporaryDirectory() as work:
        (site := Path(work, "site.toml")).write_text('store = "site.db"')
        rng = np.random.default_rng(0)
        with Store(Path(work, "site.db"), write=True) as store:
            store.database.open()
            for number in range(365):
                store.record(a_day(rng, number))
        for days in (1, 1, 36, 365):  # the first run compiles a kernel
            period = ["--since", START.isoformat(), "--until", (START + timedelta(days=days)).isoformat()]
            started = time.monotonic()
            command = [sys.executable, "-m", "daswatch", "report", site, *period, "--out", Path(work, "report.html")]
            subprocess.run(command, check=True)
            print(f"{days} days: {time.monotonic() - started:.1f} s", flush=True)


if __name__ == "__main__":
    main()

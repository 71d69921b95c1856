"""The monitor's targets, with the real command, real sockets and a real webhook. All data is simulated.

python benchmarks/live.py latency | kills [COUNT] | long [KM MINUTES] | day [HOURS] | full SMALL_DISK | backlog
"""

import json
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from common import busy_fibre, machine

from daswatch import Block
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.read_options import ReadOptions
from daswatch.io.reading import join_blocks
from daswatch.simulation.plan import plan_scene
from daswatch.simulation.scene import START, Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.sources.folder import FolderSource
from daswatch.sources.interrogator import publish
from daswatch.store.store import Filter, Store
from daswatch.types import FAULT_CLASSES, Layout

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from receivers import Webhook, free_port, wait_for

DASWATCH = [sys.executable, "-m", "daswatch"]


def site_file(folder, source, *hooks, more=""):
    outputs = "".join(f'[[outputs]]\nwebhook = "{hook.url}"\n' for hook in hooks)
    (folder / "site.toml").write_text(f"[source]\n{source}\ncheck_clock = false\n{outputs}{more}")
    return folder / "site.toml"


@contextmanager
def monitor(site, end=signal.SIGTERM):
    """Gives the process once it is reading its source."""
    with subprocess.Popen([*DASWATCH, "monitor", site], stderr=subprocess.PIPE, text=True) as process:
        process.log = []
        threading.Thread(target=lambda: [process.log.append(line) for line in process.stderr], daemon=True).start()
        try:
            wait_for(lambda: any("Monitoring" in line for line in process.log) or process.poll() is not None, 300)
            yield process
        finally:
            process.send_signal(end)
            process.wait()


def memory_mb(process, key="VmRSS"):
    return int(Path(f"/proc/{process.pid}/status").read_text().partition(f"{key}:")[2].split()[0]) / 1024


def alarms(folder):
    with Store(folder / "site.db") as store:
        return list(store.every("alarms", Filter()))


def latency(folder):
    """Twelve sites side by side on one socket, each with a dig and a walk of 20 to 30 dB; and then a cut."""
    rng, layout, parts, staged = np.random.default_rng(1), Layout(250, 4, 200), [], []
    for k in range(12):
        threats = [
            Threat("digging", rng.uniform(15, 45), 60, 200, rng.uniform(20, 30)),
            Threat("footsteps", rng.uniform(15, 45), 60, 500, rng.uniform(20, 30), 1.3),
        ]
        scene = Scene(
            Site.draw(800_000 + k, layout), k, 75, threats, traffic=False, weather=False, over_background=True
        )
        parts.append(np.concatenate([block.samples for block in scene.blocks()]))
        staged += [replace(threat, position_m=threat.position_m + k * layout.length_m) for threat in threats]
    samples, address = np.hstack(parts), f"tcp://127.0.0.1:{free_port()}"
    samples[65 * 250 :, 1500:] = rng.normal(0, 1000, samples[65 * 250 :, 1500:].shape)
    with Webhook() as hook, monitor(site_file(folder, f'optodas = "{address}"', hook)):
        began = time.time()
        list(publish([Block(samples, 250, 4, datetime.fromtimestamp(began, UTC))], address, 1, threading.Event()))

    def delay_s(place_m, start_s, fault=False):
        heard = (
            time_s - began - start_s
            for time_s, one in zip(hook.times, hook.messages, strict=True)
            if (one["class"] in FAULT_CLASSES) == fault and abs((one["position_m"] or 0) - place_m) < 40
        )
        return round(next(heard, np.inf), 1)

    for label in ("digging", "footsteps"):
        delays = sorted(delay_s(one.position_m, one.start_s) for one in staged if one.label == label)
        print(f"{label}: median {statistics.median(delays):.1f} s from its start to the webhook; all: {delays}")
    print(f"A cut: {delay_s(6000, 65, fault=True)} s")


def kills(folder, times=100):
    """Files arrive while the monitor is killed at random moments, and each of two webhooks is down half the time."""
    rng, hooks, incoming = random.Random(0), [Webhook(), Webhook()], folder / "in"
    scene = plan_scene(9, duration_s=20 * times, length_m=600, rate_hz=200, spacing_m=6, threats=times // 2)
    samples = np.concatenate([block.samples for block in scene.blocks()])
    samples[len(samples) // 2 :][:8000, 70:] = 0  # a cut, and then a gap
    whole, lost = Block.of(samples, scene.layout, scene.start), len(samples) // 1500 * 1000
    files = [whole.cut(first, first + 1000) for first in range(0, len(samples), 1000) if first != lost]
    incoming.mkdir()
    site, written = site_file(folder, 'folder = "in"\nsilence_s = 9999', *hooks), 0

    def write(until):
        nonlocal written
        for written in range(written + 1, min(until, len(files)) + 1):  # noqa: B020
            write_prodml(incoming / f"{written}.h5", files[written - 1])

    for k in range(1, times + 1):
        for hook in hooks:
            hook.stop()
            if rng.random() < 0.5:
                hook.start()
        write(4 * k)
        with monitor(site, signal.SIGKILL) as process:
            wait_for(lambda: any("Watching" in line for line in process.log))
            time.sleep(rng.uniform(1, 7))  # across the loading of the kernels, the first alarms and a checkpoint
    quiet = Scene(scene.site, 0, 90, traffic=False, weather=False, start=whole.end)  # in which the last alarms end
    write_prodml(incoming / "end.h5", join_blocks(quiet.blocks()))
    for hook in hooks:
        hook.stop()
        hook.start()
    subprocess.run([*DASWATCH, "detect", incoming, "--site", site, "--out", folder / "offline.jsonl"], check=True)
    offline, before = list(map(json.loads, (folder / "offline.jsonl").read_text().splitlines())), len(alarms(folder))
    with monitor(site), suppress(AssertionError):
        wait_for(
            lambda: (
                [row["state"] for row in alarms(folder) if row["class"] != "falling_behind"] == ["ended"] * len(offline)
            ),
            90,
        )
        time.sleep(6)
    live = alarms(folder)
    behind = [row for row in live if row["class"] == "falling_behind"]
    print(f"{before} alarms were raised between kills; falling_behind, which no offline run has, {len(behind)} times")

    def facts(rows):
        return sorted(
            (row["id"], row["class"], row["start"], row["end"], row["position_m"] or 0)
            for row in rows
            if row not in behind
        )

    print(f"After {times} kills: {len(live)} alarms, offline {len(offline)}; the same: {facts(live) == facts(offline)}")
    print(*sorted(set(facts(live)) ^ set(facts(offline))), sep="\n")
    for hook in hooks:
        told = list(dict.fromkeys((one["id"], one["revision"]) for one in hook.messages))
        whole_story = all([n for id, n in told if id == row["id"]] == [*range(1, row["revision"] + 1)] for row in live)
        print(
            f"A webhook: {len(told)} messages, {len(hook.messages) - len(told)} repeats; all, in order: {whole_story}"
        )


def looped(samples, rate_hz, spacing_m, start, seconds):
    """Each round is one count higher, or the monitor would rightly call it stale."""
    for k in range(seconds):
        rounds, first = divmod(k * rate_hz, len(samples))
        yield Block(
            samples[first : first + rate_hz] + samples.dtype.type(rounds),
            rate_hz,
            spacing_m,
            start + timedelta(seconds=k),
        )


def long(folder, km=50, minutes=15):
    """Two fibres, each on a socket of its own."""
    samples = busy_fibre(1000 * km, 30, every_m=10_000)
    addresses = [f"tcp://127.0.0.1:{free_port()}" for _ in range(2)]
    fibres = "".join(f'[[fibres]]\nname = "{k}"\nsource.optodas = "{one}"\n' for k, one in enumerate(addresses))
    marks = []
    with Webhook() as hook:
        (folder / "site.toml").write_text(f'{fibres}[[outputs]]\nwebhook = "{hook.url}"\n')
        with monitor(folder / "site.toml") as process:
            began = time.monotonic()
            start = datetime.now(UTC).replace(microsecond=0)
            feeds = [
                publish(looped(samples, 1000, 1.6, start, 60 * minutes), one, 1, threading.Event()) for one in addresses
            ]
            for k, _ in enumerate(zip(*feeds, strict=True), start=1):
                if k % (60 * minutes) == 0:
                    marks.append(round(memory_mb(process)))
            taken_s = time.monotonic() - began
            peak_mb = memory_mb(process, "VmHWM")
            ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
            time.sleep(3)
    rows = alarms(folder)
    faults = [(row["class"], row["detail"]) for row in rows if row["class"] in FAULT_CLASSES]
    print(f"Twice {samples.shape[1]:,} channels at 1 kHz, {minutes} min of data in {taken_s:.0f} s: faults {faults}")
    print(f"{process.log[-1].strip()}; {len(rows)} alarms; {sum(map(int, ticks)) / 100 / taken_s:.2f} cores")
    print(f"Memory at each tenth, MB: {marks}; peak {peak_mb:.0f}")
    with Store(folder / "site.db") as store:
        kept = [(datetime.fromisoformat(row["start"]).timestamp(), store.evidence(row["id"]) or {}) for row in rows]
    clips = [start_s >= evidence["clip_start_s"] for start_s, evidence in kept if "clip_m" in evidence]
    pictures = sum(bool(evidence) for _, evidence in kept)
    print(f"{pictures} pictures; {len(clips)} clips, {sum(clips)} from before the start")


def day(folder, hours=24):
    """Ten minutes of 300 m, with traffic and four threats, over and over."""
    scene = plan_scene(3, duration_s=600, length_m=300, rate_hz=200, spacing_m=6, threats=4)
    samples = np.concatenate([block.samples for block in scene.blocks()])
    (folder / "in").mkdir()
    for k in range(6 * hours):
        write_prodml(folder / "in" / f"{k}.h5", Block(samples + k / 1000, 200, 6, START + timedelta(seconds=600 * k)))
    with monitor(site_file(folder, 'replay = "in"\nspeed = inf')) as process:
        began, marks = time.monotonic(), []
        while not any("has ended" in line for line in process.log):
            marks.append(round(memory_mb(process)))
            time.sleep(0.3)
    print(f"{hours} h in {time.monotonic() - began:.0f} s, {len(alarms(folder))} alarms")
    print(f"Memory at each tenth, MB: {marks[len(marks) // 10 :: len(marks) // 10]}")


def full(folder, disk):
    """The store is on `disk`, a small file system of its own, which this fills to the last byte and then frees."""
    if shutil.disk_usage(disk).total > 2**30:
        raise SystemExit(f"{disk} is on a file system of over 1 GiB; mount a small one")
    scene = plan_scene(9, duration_s=400, length_m=600, rate_hz=200, spacing_m=6, threats=8)
    whole = Block.of(np.concatenate([block.samples for block in scene.blocks()]), scene.layout, scene.start)
    write_prodml(folder / "all.h5", whole)
    with Webhook() as hook, tempfile.TemporaryDirectory(dir=disk) as home:
        with monitor(site_file(Path(home), f'replay = "{folder / "all.h5"}"\nspeed = 15', hook)) as process:
            time.sleep(4)
            for _ in range(14):  # also takes what the monitor gives back
                subprocess.run(f"cat /dev/zero >> {Path(home, 'filler')}", shell=True, stderr=subprocess.DEVNULL)
                time.sleep(1)
            Path(home, "filler").unlink()
            process.wait()
        rows = alarms(Path(home))
    print(*(line for line in process.log if "disk" in line or "ERROR" in line), sep="")
    delivered = {(one["id"], one["revision"]) for one in hook.messages} == {
        (row["id"], k + 1) for row in rows for k in range(row["revision"])
    }
    print(
        f"Exit {process.returncode}; stored {[(row['class'], row['state']) for row in rows]}; all delivered: "
        f"{delivered}"
    )


def backlog(folder):
    """The time that a watched folder takes for each file of a backlog, without detection."""
    read_options = ReadOptions(rate_hz=200, spacing_m=5, name_time="%Y%m%dT%H%M%S")
    rng = np.random.default_rng(0)
    for files in (2000, 100_000):
        (incoming := folder / str(files)).mkdir()
        for k in range(files):
            np.save(
                incoming / f"{START + timedelta(seconds=k):%Y%m%dT%H%M%S}.npy",
                rng.integers(99, size=(200, 8), dtype="i2"),
            )
        source = FolderSource(incoming, read_options, threading.Event())
        began = time.monotonic()
        while len(source.done) < files:
            source.read(0.2)
        print(f"{files:,} files: {1000 * (time.monotonic() - began) / files:.2f} ms a file")


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as work:
        job = {"latency": latency, "kills": kills, "long": long, "day": day, "full": full, "backlog": backlog}[
            sys.argv[1]
        ]
        job(Path(work), *(int(value) if value.isdigit() else value for value in sys.argv[2:]))

"""`daswatch simulate` and `daswatch demo`."""

from __future__ import annotations

import threading
from collections import Counter
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from daswatch.cli.detect import tell_coverage
from daswatch.cli.monitor import serve
from daswatch.cli.options import Seed
from daswatch.cli.terminal import place, progress_bar, show, show_table, span, tell
from daswatch.errors import UsageError
from daswatch.extras import require

if TYPE_CHECKING:
    from daswatch.simulation.scene import Scene


def simulate(
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for the PRODML files and labels.csv.")] = None,
    seed: Seed = 0,
    site_seed: Annotated[int | None, Option(help="Draws the site; keep it to record one site again.")] = None,
    duration: Annotated[float, Option(metavar="S", help="Seconds to record.")] = 180,
    length: Annotated[float | None, Option(metavar="M", help="Metres of fibre: 800, or as --site has.")] = None,
    rate: Annotated[float | None, Option(metavar="HZ", help="Sample rate; drawn if left out.")] = None,
    spacing: Annotated[float | None, Option(metavar="M", help="Channel spacing; drawn if left out.")] = None,
    threats: Annotated[int | None, Option(metavar="N", help="How many threats to stage.")] = None,
    strength: Annotated[tuple[float, float], Option(metavar="LOW HIGH", help="Their strength in dB.")] = (10, 25),
    traffic: Annotated[bool, Option(help="Vehicles on a road beside the cable.")] = True,
    weather: Annotated[bool | None, Option(help="Wind and rain; by chance if left out.")] = None,
    stage: Annotated[
        list[str] | None, Option(metavar="WHAT", help="A threat or a cut, as digging,at=300,start=20,offset=5.")
    ] = None,
    site: Annotated[Path | None, Option(metavar="SITE.toml", help="Simulate the fibres of this site.")] = None,
    fibre: Annotated[str | None, Option(metavar="NAME", help="Only this fibre of the site.")] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="When it begins, as 2026-03-14T22:00:00Z.")] = None,
    live: Annotated[bool, Option("--live", help="Write files into --out as an interrogator would, from now.")] = False,
    publish: Annotated[
        str | None, Option(metavar="ADDRESS", help="Stream as an OptoDAS, on tcp://127.0.0.1:3333.")
    ] = None,
    speed: Annotated[float, Option(min=0.01, metavar="TIMES", help="Of --live and --publish.")] = 1,
) -> None:
    """Write a simulated recording, or play an interrogator."""
    if (out is None) == (publish is None):
        raise UsageError("give either --out or --publish")
    from daswatch.batch import simulate as batch
    from daswatch.types import THREATS

    size = {"duration_s": duration, "length_m": length, "rate_hz": rate, "spacing_m": spacing}
    options: dict[str, Any] = size | {
        "site_seed": site_seed,
        "threats": threats,
        "strength_db": strength,
        "traffic": traffic,
        "weather": weather,
        "stage": stage or (),
        "site": site,
        "fibre": fibre,
        "start": _a_time(start) if start else None,
    }
    if live or out is None:
        _play(seed, options, out, publish, speed)
        return
    with progress_bar() as progress:
        labels = batch.simulate(out, seed, progress=progress, **options)
    counts = Counter(label.label for label in labels if label.label in THREATS)
    staged = ", ".join(f"{count} {name}" for name, count in counts.items()) or "no threats"
    tell(f"Wrote {duration:g} s with {staged} to {out}; the labels are in {batch.LABELS}, beside the recordings.")


def _a_time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f"--start must be like 2026-03-14T22:00:00Z, not {text!r}") from None
    return time


def _play(seed: int, options: dict[str, Any], folder: Path | None, address: str | None, speed: float) -> None:
    from daswatch.batch.rehearsal import folder_of
    from daswatch.batch.simulate import plan_scenes
    from daswatch.sources import interrogator

    start = options["start"] or datetime.now(UTC).replace(microsecond=0)
    options["start"] = start
    scenes = plan_scenes(seed, **options)
    if address and len(scenes) > 1:
        raise UsageError("a stream is of one fibre; choose it with --fibre")
    never = threading.Event()
    players = []
    for name, scene in scenes.items():
        own_folder = folder and folder_of(folder, name, len(scenes))
        _show_staged(scene)
        tell(f"Playing {scene.layout} to {own_folder or address}.")
        if own_folder:
            players.append(interrogator.write_files(scene.blocks(), own_folder, speed, never))
        else:
            players.append(interrogator.publish(scene.blocks(), str(address), speed, never))
    with progress_bar() as progress:
        for block, *_ in zip_longest(*players):
            progress("Playing", (block.end - start).total_seconds() / options["duration_s"] if block else 1)


def _show_staged(scene: Scene) -> None:
    from daswatch.types import THREATS

    staged = [label for label in scene.labels if label.label in THREATS]
    show_table(("Staged", "When (UTC)", "Where"), [(one.label, span(one), place(one)) for one in staged], right=(2,))


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the results go.")] = Path("daswatch-demo"),
    live: Annotated[bool, Option("--live", help="Run the monitor and its console on a simulated site.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="Of the console.")] = 8750,
) -> None:
    """Try daswatch on a simulated scene, offline or live."""
    if live:
        require("console", "--live")
        tell("Starting a simulated site. Ctrl-C stops it.")
        from daswatch.console.demo import demo_monitor

        serve(demo_monitor(out / "live", port), print_link=True)
        return
    tell("Simulating a pipeline beside a road, then detecting. The first run also compiles the kernels.")
    from daswatch.batch import demo as batch

    with progress_bar() as progress:
        result = batch.demo(out, progress)
    rows = []
    for outcome in result.scores.outcomes:
        staged = outcome.threat
        found = ("missed", "", "")
        if outcome.found:
            found = (outcome.events[0].label, span(outcome.events[0]), place(outcome.events[0]))
        rows.append((staged.label, span(staged), place(staged), *found))
    rows += [("nothing", "", "", event.label, span(event), place(event)) for event in result.scores.nuisances]
    show_table(("Staged", "When", "Where", "Found", "When", "Where"), rows, right=(2, 5))
    tell_coverage(result.found)
    show(f"Report: {result.report}")

"""`daswatch train` and `daswatch tune`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daswatch.cli.options import READING, LabelTable, Paths, with_options
from daswatch.cli.terminal import resumable, show, show_table, tell, tell_assumptions, tell_read_report
from daswatch.errors import UsageError

if TYPE_CHECKING:
    from daswatch.models.model import Model
    from daswatch.training.train import Job
    from daswatch.types import Progress

ModelOut = Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")]
TRAINING = {
    "method": (str, "--method", "NAME", "sslae (the default), supervised or frozen."),
    "start_from": (str, "--from", "DIR|scratch", "The model to start from; by default the bundled one."),
    "preset": (str, "--preset", "NAME", "The network: default, paper or paper-2band."),
    "recipe": (str, "--recipe", "NAME", "default, or paper: fixed windows, Adam and the joint loss alone."),
    "bands": (str, "--bands", "LIST", "Bands in Hz, such as 4-10,20-40,35-40."),
    "harmless": (list[str], "--harmless", "CLASS", "A class that is not a threat. May be repeated."),
    "nuisance_per_km_day": (
        float,
        "--nuisance",
        "RATE",
        "Nuisance events to allow per km per day, even if that misses intruders.",
    ),
    "evidence": (float, "--evidence", "LEVEL", "Set the threshold, instead of calibrating it; the bundled one is 8."),
    "steps": (int, "--steps", "N", "Training steps."),
    "batch": (int, "--batch", "N", "Crops in a batch; with --recipe paper, windows."),
    "learning_rate": (float, "--learning-rate", "RATE", "The highest learning rate."),
    "alpha": (float, "--alpha", "SHARE", "The classifier's share of the joint loss."),
    "plateau_factor": (float, "--plateau-factor", "FACTOR", "With --recipe paper, what a stall does to the rate."),
    "patience": (int, "--patience", "N", "With --recipe paper, the checks without gain that are not yet a stall."),
    "simulated_scenes": (int, "--simulated-scenes", "N", "Simulated scenes to mix in; 0 for none."),
    "seed": (int, "--seed", "N", "The same seed gives the same model."),
    "device": (str, "--device", "NAME", "auto, cpu or cuda."),
}


@with_options(TRAINING | READING)
def train(paths: Paths, labels: LabelTable, out: ModelOut, **options: Any) -> None:
    """Learn a site from recordings and a label table."""
    _run(paths, labels, out, options, lambda job, progress: job.train(progress))


@with_options(TRAINING | READING)
def tune(
    paths: Paths,
    labels: LabelTable,
    out: ModelOut,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="How many settings to try.")] = 12,
    **options: Any,
) -> None:
    """Search for the best training settings, and train with them."""
    from daswatch.training.tune import tune_job

    _run(paths, labels, out, options, lambda job, progress: tune_job(job, trials, progress))


def parse_bands(text: str) -> list[tuple[float, float]]:
    matches = [re.fullmatch(r"\s*(\d+\.?\d*)\s*[-:]\s*(\d+\.?\d*)\s*", band) for band in text.split(",")]
    if not all(matches):
        raise UsageError(f"--bands must be like 4-10,20-40,35-40, not {text!r}")
    return [(float(match[1]), float(match[2])) for match in matches if match]


def _run(
    paths: list[Path], labels: Path, out: Path, options: dict[str, Any], work: Callable[[Job, Progress], Model]
) -> None:
    from daswatch.training.calibration import Calibration
    from daswatch.training.scoring.event_scores import describe
    from daswatch.training.train import Job

    job = Job(paths, labels, out, options | ({"bands": parse_bands(options["bands"])} if "bands" in options else {}))
    counts = Counter(label.label for label in job.site.all_labels)
    tell_assumptions(job.site.read_report)
    tell(f"Labels: {', '.join(f'{count:,} {name}' for name, count in counts.most_common())}.")
    tell(f"Classes: {', '.join(kind.name + ('' if kind.threat else ' (harmless)') for kind in job.classes)}.")
    with resumable() as progress:
        model = work(job, progress)
    if settings := model.trained_on.get("best_settings"):
        flags = " ".join(f"{TRAINING[name][1]} {value}" for name, value in settings.items())
        show(f"Best settings, which train takes too: {flags}")
    show(f"Wrote {out}. On {model.scores['on']}:")
    for name, text in describe(model.scores["events"]):
        show(f"  {name:<18}{text}")
    calibration = Calibration.from_card(model.scores["calibration"])
    show("The threshold was chosen on the same data, with simulated crossings laid over it:")
    heads, *rows = calibration.table()
    show_table(heads, rows, right=range(1, len(heads)))
    show(str(calibration))
    for warning in model.scores.get("warnings", ()):
        tell(f"Warning: {warning}.", "yellow")
    tell_read_report(job.site.read_report)

"""`daswatch clips`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from daswatch import wording
from daswatch.cli.evaluate import show_scores
from daswatch.cli.options import READING, AsJson, LabelTable, Paths, with_options
from daswatch.cli.terminal import progress_bar, show, show_table, tell, tell_assumptions, tell_read_report
from daswatch.cli.train import TRAINING, ModelOut, resumable

if TYPE_CHECKING:
    from daswatch.io.read_report import ReadReport

app = Typer(no_args_is_help=True, help="Classify short waveforms with the GRT-Transformer.")

Folder = Annotated[Path, Argument(metavar="DIR", help="A folder with a folder of clips for each class.")]
ClipPaths = Annotated[list[Path], Argument(metavar="PATH...", help="Clips, or folders of them.")]
ClipModelFolder = Annotated[Path, Option("--model", metavar="DIR", help="A folder that clips train wrote.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page with the scores and plots.")]
CLIP_READING = {name: READING[name] for name in ("rate_hz", "key", "axes")}
CLIP_TRAINING = {
    "architecture": (
        str,
        "--arch",
        "NAME",
        "grt (the default), grt-paper, cnn-dense, cdil-cbam, cdil-bilstm-cbam or dbn-lstm.",
    ),
    "denoiser": (str, "--denoise", "NAME", "A method of denoise, or none."),
    "rule": (str, "--rule", "NAME", "The denoiser's rule, such as power or kurtosis."),
    "depth": (int, "--depth", "N", "Attention blocks in each image branch."),
    "feed_forward": (bool, "--feed-forward/--no-feed-forward", "", "Whether each block has a feed-forward layer."),
    "fusion": (str, "--fusion", "NAME", "How the branches join: stack, weighted, sum or sum-attention."),
    "bilstm": (bool, "--bilstm/--no-bilstm", "", "Whether a BiLSTM reads the joined branches."),
    "branches": (list[str], "--branch", "NAME", "Use only this: sequence, gasf or recurrence. May be repeated."),
    "patch": (int, "--patch", "PIXELS", "The side of an image's patches."),
    "embedding": (int, "--embedding", "N", "Values for each patch."),
    "recurrence_dimension": (int, "--recurrence-dimension", "N", "The recurrence plot's embedding dimension."),
    "recurrence_delay": (int, "--recurrence-delay", "PIXELS", "The delay of that embedding."),
    "recurrence_threshold": (float, "--recurrence-threshold", "SHARE", "Of the greatest distance; 0 for none."),
    "epochs": (int, "--epochs", "N", "Passes over the clips, instead of --steps."),
    "decay_epochs": (int, "--decay-epochs", "N", "Cut the rate tenfold every N epochs; 0 for a smooth decay."),
    "batch": (int, "--batch", "N", "Clips in each step."),
    "label_smoothing": (float, "--label-smoothing", "SHARE", "0 for plain cross entropy."),
    "augment": (bool, "--augment/--no-augment", "", "Whether to shift, stretch, colour and add noise to clips."),
    **{name: TRAINING[name] for name in ("steps", "learning_rate", "seed", "device")},
}


@app.command()
@with_options(READING)
def cut(
    paths: Paths,
    labels: LabelTable,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the clips.")],
    seconds: Annotated[float, Option(metavar="S", help="The length of a clip.")] = 2.5,
    most: Annotated[int, Option(metavar="N", help="Clips from one label, at most.")] = 20,
    **read_options: Any,
) -> None:
    """Cut clips out of labelled recordings."""
    from daswatch import clips

    with _read_report() as read_report:
        with progress_bar() as progress:
            counts = clips.cut(
                paths,
                labels,
                out,
                seconds=seconds,
                most=most,
                progress=progress,
                read_report=read_report,
                **read_options,
            )
        tell(f"Wrote clips to {out}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}.")


@app.command()
@with_options(CLIP_TRAINING | CLIP_READING)
def train(folder: Folder, out: ModelOut, report: Report = None, **options: Any) -> None:
    """Train a classifier of clips."""
    from daswatch import clips
    from daswatch.training.clips.scores import headline

    with _read_report() as read_report:
        with resumable() as progress:
            scores = clips.train(
                folder, out, report=report, progress=progress, read_report=read_report, **options
            ).scores
        show(f"Wrote {out}, and scored it on {scores['on']}.")
        show(f"{headline(scores)}.")
        _tell_warnings(scores)


@app.command()
@with_options(CLIP_READING)
def evaluate(
    folder: Folder, model: ClipModelFolder, as_json: AsJson = False, report: Report = None, **read_options: Any
) -> None:
    """Score a classifier on labelled clips."""
    from daswatch import clips
    from daswatch.training.clips.scores import headline

    with _read_report() as read_report:
        summary = clips.evaluate(folder, model, report=report, read_report=read_report, **read_options)
        if as_json:
            print(json.dumps(summary))
        else:
            show(f"{headline(summary)}.")
            show_scores("By class", summary)
        _tell_warnings(summary)


@app.command()
@with_options(CLIP_READING)
def predict(paths: ClipPaths, model: ClipModelFolder, as_json: AsJson = False, **read_options: Any) -> None:
    """Name each clip."""
    from daswatch import clips

    with _read_report() as read_report:
        rows = clips.predict(paths, model, read_report=read_report, **read_options)
        if as_json:
            print(*map(json.dumps, rows), sep="\n")
        else:
            show_table(("Class", "Score", "Clip"), [(row["class"], f"{row['score']:.2f}", row["path"]) for row in rows])


@app.command()
@with_options(CLIP_READING)
def embeddings(
    paths: ClipPaths,
    model: ClipModelFolder,
    out: Annotated[Path, Option(metavar="FILE.npz", help="The file to write.")],
    **read_options: Any,
) -> None:
    """Write each clip's last hidden layer and scores as arrays."""
    from daswatch import clips

    with _read_report() as read_report:
        found = clips.embeddings(paths, model, out=out, read_report=read_report, **read_options)
        tell(f"Wrote {out}: {wording.counted(len(found.values), 'clip')} of {found.values.shape[1]} values each.")


@contextmanager
def _read_report() -> Iterator[ReadReport]:
    """Yield a read report, and afterwards tell what was assumed and what was skipped."""
    from daswatch.io.read_report import ReadReport

    read_report = ReadReport()
    yield read_report
    tell_assumptions(read_report)
    tell_read_report(read_report)


def _tell_warnings(summary: dict[str, Any]) -> None:
    for caution in summary["warnings"]:
        tell(f"Warning: {caution}.", "yellow")

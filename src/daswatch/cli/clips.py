"""`daswatch clips`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from daswatch.cli.evaluate import show_scores
from daswatch.cli.options import READING, AsJson, LabelTable, Paths, with_options
from daswatch.cli.terminal import progress_bar, show, show_table, tell, tell_assumptions, tell_journal
from daswatch.cli.train import TRAINING, ModelOut, resumable

if TYPE_CHECKING:
    from daswatch.io.hints import Hints
    from daswatch.io.journal import Journal

app = Typer(no_args_is_help=True, help="Classify short waveforms with the GRT-Transformer.")

Folder = Annotated[Path, Argument(metavar="DIR", help="A folder with a folder of clips for each class.")]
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
    "depth": (int, "--depth", "N", "Attention blocks in each image branch."),
    "feed_forward": (bool, "--feed-forward", "", "Give each block a feed-forward layer."),
    "fusion": (str, "--fusion", "NAME", "How the branches join: stack, weighted or sum."),
    **{name: TRAINING[name] for name in ("steps", "seed", "device")},
}


def _begin(options: dict[str, Any], report: Path | None = None) -> tuple[Hints, Journal]:
    """Take the reading options out of `options`."""
    from daswatch.files import check_writable
    from daswatch.io.hints import Hints
    from daswatch.io.journal import Journal

    if report:
        check_writable(report)
    return Hints(**{name: options.pop(name) for name in READING if name in options}), Journal()


@app.command()
@with_options(READING)
def cut(
    paths: Paths,
    labels: LabelTable,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the clips.")],
    seconds: Annotated[float, Option(metavar="S", help="The length of a clip.")] = 2.5,
    most: Annotated[int, Option(metavar="N", help="Clips from one label, at most.")] = 20,
    **hints: Any,
) -> None:
    """Cut clips out of labelled recordings."""
    from daswatch.batch import clips
    from daswatch.training.site_data import SiteData

    site = SiteData.open(paths, labels, _begin(hints)[0])
    tell_assumptions(site.journal)
    with progress_bar() as progress:
        counts = clips.cut(site, out, seconds, most, progress)
    tell(f"Wrote clips to {out}: {', '.join(f'{count:,} {name}' for name, count in counts.most_common())}.")
    tell_journal(site.journal)


@app.command()
@with_options(CLIP_TRAINING | CLIP_READING)
def train(folder: Folder, out: ModelOut, report: Report = None, **options: Any) -> None:
    """Train a classifier of clips."""
    from daswatch.batch import clips
    from daswatch.training.clip_training import ClipOptions

    hints, journal = _begin(options, report)
    with resumable() as progress:
        scores = clips.train(folder, out, ClipOptions(**options), hints, journal, report, progress).scores
    tell_assumptions(journal)
    show(f"Wrote {out}. It names {scores['accuracy']:.1%} rightly of {scores['clips']:,}: {scores['on']}.")
    tell_journal(journal)


@app.command()
@with_options(CLIP_READING)
def evaluate(
    folder: Folder, model: ClipModelFolder, as_json: AsJson = False, report: Report = None, **options: Any
) -> None:
    """Score a classifier on labelled clips."""
    from daswatch.batch import clips
    from daswatch.models.clip_model import load_clip_model

    hints, journal = _begin(options, report)
    summary = clips.evaluate(folder, load_clip_model(model), hints, journal, report)
    tell_assumptions(journal)
    if as_json:
        print(json.dumps(summary))
    else:
        show(f"Named rightly: {summary['accuracy']:.1%} of {summary['clips']:,} clips")
        show_scores("By class", summary)
    for caution in summary["warnings"]:
        tell(f"Warning: {caution}", "yellow")
    tell_journal(journal)


@app.command()
@with_options(CLIP_READING)
def predict(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Clips, or folders of them.")],
    model: ClipModelFolder,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Name each clip."""
    from daswatch.batch import clips
    from daswatch.models.clip_model import load_clip_model

    hints, journal = _begin(options)
    rows = clips.predict(paths, load_clip_model(model), hints, journal)
    tell_assumptions(journal)
    if as_json:
        print(*map(json.dumps, rows), sep="\n")
    else:
        show_table(("Class", "Score", "Clip"), [(row["class"], f"{row['score']:.2f}", row["path"]) for row in rows])
    tell_journal(journal)

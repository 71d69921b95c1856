"""`daswatch.compare`."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from daswatch.datasets.clips import Clip, read_classes
from daswatch.errors import InputError, OutputError, UsageError
from daswatch.files import PathLike
from daswatch.io.pieces import Source
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.reports.comparison import write_comparison
from daswatch.training.comparison.clips import ClipStudy
from daswatch.training.comparison.first_stage import FirstStageStudy
from daswatch.training.comparison.runs import Study, check_recordings, cross_validate, deal_folds, digest
from daswatch.training.comparison.statistics import Comparison, Result
from daswatch.training.comparison.variants import plan_variants
from daswatch.training.data.site_data import LabelSource, SiteData
from daswatch.training.workspace import workspace
from daswatch.types import Progress, no_progress

RUNS = "runs"  # the subfolder that keeps each run's answers, and marks a folder as a comparison's


def compare(
    source: Source,
    out: PathLike,
    labels: LabelSource | None = None,
    *,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    seeds: int = 3,
    folds: int = 3,
    seed: int = 0,
    only: Collection[str] = (),
    harmless: Collection[str] = (),
    progress: Progress = no_progress,
    read_report: ReadReport | None = None,
    **settings: Any,
) -> Comparison:
    """Cross-validate several ways to train by recording, and write tables and plots into the folder `out`.

    Called again, it does only the runs that `out` does not hold yet.

    Args:
        source: Recordings; or, without `labels`, folders of clips or a list of labelled clips.
        out: A new folder, or that of an earlier comparison.
        labels: The recordings' label table, or a list of `Label`s.
        variants: Named sets of settings, each of which is laid over `settings`.
        seeds: How many times the cross-validation is repeated, with other folds, labels and first weights.
        folds: How many parts the recordings are dealt into.
        seed: The first of the seeds.
        only: The classes to learn from recordings. The others count as background.
        harmless: Classes of the recordings that are not threats.
        progress: Is told each stage of the work, and the share of it that is done.
        read_report: Is told what was assumed and skipped. Without one, each skipped file gives a warning.
        settings: Keywords of `train` or of `clips.train`, `share` of the labels, and the reading options.
            Every combination of those that are lists is compared.
    """
    out = Path(out)
    if seeds < 2 or folds < 2 or seed < 0:
        raise UsageError("--seeds and --folds must be at least 2, since one gives no error bar, and --seed 0 or more")
    if out.exists() and not (out / RUNS).is_dir() and (not out.is_dir() or any(out.iterdir())):
        raise OutputError(f"{out}: holds something other than a comparison; choose a new or an empty folder")
    read_options = ReadOptions.of({name: settings.pop(name) for name in ReadOptions.flags() if name in settings})
    study: Study
    if labels is not None:
        site = SiteData.open(source, labels, read_options, with_named_files=True)
        check_recordings(sum(map(bool, site.labels.values())), folds, FirstStageStudy.advice)
        study = FirstStageStudy(site, _names(only), _names(harmless), progress)
        read = site.read_report
    else:
        if only or harmless:
            raise UsageError("--only and --harmless are for recordings, which need --labels")
        read = ReadReport()
        study = ClipStudy(_read_clips(source, read_options, read))
    planned = plan_variants(settings, variants, study.settings, study.inapplicable)
    if len(planned) == 1 and not variants and not set(study.usual) & set(settings):
        planned = plan_variants({**settings, **study.usual}, None, study.settings, study.inapplicable)
    for variant in planned:
        study.describe(variant)  # wrong settings are refused before any work

    identity = study.identity()
    seed_range = range(seed, seed + seeds)
    with workspace(out, identity, "comparing") as scratch:
        study.work_in(scratch)
        deals = [deal_folds(study, folds, one) for one in seed_range]
        kept = out / RUNS / digest(identity)
        kept.mkdir(parents=True, exist_ok=True)
        outcomes = cross_validate(study, planned, deals, kept, scratch, progress)
        results = [Result(variant, own) for variant, own in zip(planned, outcomes, strict=True)]
        comparison = Comparison(study.item, study.classes, study.counts(), seed_range, folds, results)
        write_comparison(out, comparison)
    if read_report is None:
        read.warn()
    else:
        vars(read_report).update(vars(read))
    return comparison


def _read_clips(source: Source, read_options: ReadOptions, read_report: ReadReport) -> list[Clip]:
    clips = []
    for one in source if isinstance(source, Sequence) and not isinstance(source, str) else [source]:
        if isinstance(one, Clip) and one.label:
            clips.append(one)
        elif isinstance(one, str | os.PathLike) and not Path(one).is_file():
            try:
                clips += read_classes(Path(one), "train", read_options, read_report)
            except InputError as error:
                raise type(error)(f"{error}\nif these are recordings and not clips, pass --labels") from error
        else:
            raise UsageError("recordings need --labels; without it, give folders of clips, or clips that have labels")
    if not clips:
        raise UsageError("there is nothing to compare on; give recordings and labels, or clips")
    return clips


def _names(classes: Collection[str]) -> Collection[str]:
    return [classes] if isinstance(classes, str) else classes

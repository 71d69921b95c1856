"""What every command that takes recordings with a site file does first."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daswatch.batch.site_run import model_in_use, paths_by_fibre, plan_fibre, with_stored_works
from daswatch.errors import UsageError
from daswatch.files import PathLike, check_distinct
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording, check_not_input
from daswatch.io.segments import Plan
from daswatch.models.model import Model, load_model
from daswatch.site.file import Site, load_site
from daswatch.site.rules import Rules


def as_paths(paths: Any) -> list[Path]:
    try:
        return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    except TypeError:
        raise UsageError("this takes the paths of recordings, and not samples that are in memory") from None


@dataclass(frozen=True, eq=False)
class FibreJob:
    rules: Rules
    plan: Plan
    read_report: ReadReport

    @property
    def recordings(self) -> list[Recording]:
        return list(self.plan.recordings.values())


@dataclass(frozen=True, eq=False)
class SiteJob:
    """`fibres` are those that there are recordings of, and `site` has the works that its operators added."""

    site: Site
    model: Model
    fibres: Sequence[FibreJob]

    @classmethod
    def open(
        cls,
        paths: PathLike | Sequence[PathLike],
        site: PathLike | Site,
        fibre: str | None,
        model: Model | PathLike | None,
        read_options: dict[str, Any],
        second_opinion: bool | None = None,
    ) -> SiteJob:
        """By default, the model is the one that the site's monitor runs."""
        settings = load_site(site)
        chosen = (load_model(model) if model else model_in_use(settings)).with_second_opinion(second_opinion)
        settings = with_stored_works(settings, chosen)
        fibres = []
        for one, own in paths_by_fibre(settings, as_paths(paths), fibre):
            read_report = ReadReport()
            plan = plan_fibre(settings, one, own, read_options, read_report)
            fibres.append(FibreJob(Rules(settings, one, chosen.names, chosen.threats), plan, read_report))
        return cls(settings, chosen, fibres)

    @property
    def recordings(self) -> dict[str | None, list[Recording]]:
        return {one.rules.fibre.name: one.recordings for one in self.fibres}

    def check_not_input(self, outputs: Sequence[PathLike | None], labels: PathLike | None = None) -> None:
        check_distinct(outputs, [labels, self.site.path, self.site.store, *(one.route for one in self.site.fibres)])
        for one in self.fibres:
            check_not_input([Path(path) for path in outputs if path], one.recordings)

    @property
    def left_out(self) -> list[str]:
        """The fibres that there are no recordings of."""
        return [str(one.name) for one in self.site.fibres if one.name not in self.recordings]

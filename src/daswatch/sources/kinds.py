"""From a fibre's `source` table to the source that it names."""

from __future__ import annotations

import threading

from daswatch.errors import DaswatchError
from daswatch.io.read_options import ReadOptions
from daswatch.site.fibres import Fibre
from daswatch.site.file import Site
from daswatch.sources.folder import FolderSource
from daswatch.sources.replay import ReplaySource
from daswatch.sources.source import LiveSource
from daswatch.sources.stream import StreamSource


def source_of(site: Site, fibre: Fibre, stop: threading.Event) -> LiveSource | None:
    """None for a site that only has a console, for labelling."""
    settings = fibre.source
    key = site.key_of(fibre, "source")
    if settings is None:
        if site.console and len(site.fibres) == 1:
            return None
        raise site.mistake(key, "is missing; it needs one of folder, optodas, replay")
    if settings.optodas:
        return StreamSource(settings.optodas, settings.spacing_m, settings.first_channel_m, stop)
    read_options = ReadOptions(**site.read_options_of(settings))
    if settings.folder:
        if site.store.resolve().is_relative_to(settings.folder.resolve()):
            raise site.mistake("store", "must lie outside the watched folder")
        return FolderSource(settings.folder, read_options, stop, settings.files)
    try:
        return ReplaySource(settings.replay, read_options, settings.speed, stop)
    except DaswatchError as error:
        raise site.mistake(f"{key}.replay", error) from error


def missing_folder(site: Site, fibre: Fibre) -> DaswatchError | None:
    if fibre.source and fibre.source.folder and not fibre.source.folder.is_dir():
        return site.mistake(site.key_of(fibre, "source.folder"), f"{fibre.source.folder} is not a folder")
    return None


def missing_folders(site: Site) -> list[DaswatchError]:
    return [missing for fibre in site.fibres if (missing := missing_folder(site, fibre))]

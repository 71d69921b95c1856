"""Taking up edits of the site file and its routes while the monitor runs."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING, Protocol

from daswatch.errors import DaswatchError
from daswatch.monitor.settings import Edits, Settings, source_settings
from daswatch.site.file import Site, load_site
from daswatch.sources.kinds import missing_folder, source_of
from daswatch.sources.source import LiveSource

if TYPE_CHECKING:
    from daswatch.monitor.service import Monitor

LOOK_S = 0.5  # an edit must stand still for this long, which is more than an editor takes to save
RETRY_S = 5.0  # a refused edit may only lack a file or a port that is about to be there

log = logging.getLogger(__name__)


class Follower(Protocol):
    """Something that runs beside the monitor on its settings, such as the console."""

    def check(self, site: Site) -> None:
        """Raise `SiteError` if it could not run on these settings."""

    def follow(self) -> None:
        """Catch up with the monitor's settings, and with any files of its own."""


class Reloader:
    """An edit is taken whole or not at all."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.edits = Edits(monitor.site.stamps)
        self.tried = time.monotonic()

    def run(self) -> None:
        monitor = self.monitor
        while not monitor.stop.wait(LOOK_S):
            is_overdue = "site file" in monitor.troubles and time.monotonic() - self.tried > RETRY_S
            if self.edits.are_ready() or (is_overdue and self.edits.seen == self.edits.taken):
                self._reload()
            for follower in list(monitor.followers):
                follower.follow()

    def _reload(self) -> None:
        monitor = self.monitor
        self.tried = time.monotonic()
        try:
            site = load_site(monitor.site.path)
            settings = Settings.of(site, monitor.settings)
            for follower in monitor.followers:
                follower.check(site)
            monitor.apply(settings, self._new_sources(site))
        except Exception as error:  # whatever an edit does to a library, the fibre must go on being watched
            cause = str(error) if isinstance(error, DaswatchError) else repr(error)
            monitor.set_trouble("site file", f"an edit was refused, so the settings before it still hold: {cause}")
        else:
            self.edits = Edits(site.stamps)
            monitor.set_trouble("site file", "")

    def _new_sources(self, site: Site) -> dict[str | None, LiveSource | None]:
        """For each fibre that is new, or whose source has changed."""
        running = self.monitor.site
        before = {fibre.name: source_settings(running, fibre) for fibre in running.fibres}
        sources = {}
        for fibre in site.fibres:
            if fibre.name not in before or before[fibre.name] != source_settings(site, fibre):
                if fibre.source is None and before.get(fibre.name):
                    raise site.mistake(
                        site.key_of(fibre, "source"), "is missing, which would leave the fibre unwatched"
                    )
                if missing := missing_folder(site, fibre):
                    raise missing
                sources[fibre.name] = source_of(site, fibre, self.monitor.stop)
        return sources

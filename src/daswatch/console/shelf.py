"""The recordings that the console can show, each under an id that lasts while a folder's old files are deleted."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from daswatch.errors import InputError, UsageError
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording, open_recordings
from daswatch.site.fibres import Fibre
from daswatch.site.file import Site
from daswatch.sources.listing import wanted_files
from daswatch.types import iso

FRESH_S = 20.0


@dataclass(frozen=True)
class Place:
    """Files or folders of one fibre, if that is known, and how to read those that match `files`."""

    fibre: str | None
    paths: tuple[Path, ...]
    read_options: ReadOptions
    files: str = "*"


@dataclass(frozen=True)
class Shelf:
    """Where the recordings are, and the folder of the model to ask."""

    places: tuple[Place, ...]
    model: Path | None

    @classmethod
    def of(cls, site: Site, model: Path | None) -> Shelf:
        """On a site of several fibres, a folder of `console.recordings` is of the fibre whose name it has."""
        loose = list(site.console.recordings if site.console else ())
        places = []
        for fibre in site.fibres:
            own = [path for path in loose if len(site.fibres) == 1 or path.name == fibre.name]
            loose = [path for path in loose if path not in own]
            places += _places_of(site, fibre, own)
        if loose:
            places.append(Place(None, tuple(loose), ReadOptions(**site.read_options)))
        return cls(tuple(places), model)


@dataclass(frozen=True)
class Shelved:
    id: str
    place: Place
    recording: Recording


@dataclass
class Catalogue:
    """What was on a shelf when it was last looked at."""

    places: tuple[Place, ...] = ()
    looked: float = -FRESH_S
    shelved: dict[str, Shelved] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def refresh(self, shelf: Shelf) -> Catalogue:
        if shelf.places == self.places and time.monotonic() - self.looked < FRESH_S:
            return self
        known = {
            (one.place.fibre, piece.name): id for id, one in self.shelved.items() for piece in one.recording.pieces
        }
        read_report = ReadReport()
        shelved: dict[str, Shelved] = {}
        for place in shelf.places:
            for recording in _opened(place, read_report):
                earlier = (known.get((place.fibre, piece.name)) for piece in recording.pieces)
                id = next((id for id in earlier if self._passes_on(id, recording, shelved)), None)
                id = id or _new_id(place, recording)
                shelved[id] = Shelved(id, place, recording)
        self.shelved = dict(sorted(shelved.items(), key=lambda item: item[1].recording.start))
        self.problems = [str(problem) for problem in read_report.problems]
        self.places = shelf.places
        self.looked = time.monotonic()
        return self

    def find(self, id: str) -> Shelved:
        if id not in self.shelved:
            raise UsageError("there is no such recording; it may have been moved or deleted")
        return self.shelved[id]

    def _passes_on(self, id: str | None, recording: Recording, taken: dict[str, Shelved]) -> bool:
        return id is not None and id not in taken and self.shelved[id].recording.layout.matches(recording.layout)


def _places_of(site: Site, fibre: Fibre, archived: list[Path]) -> list[Place]:
    source = fibre.source
    read_options = ReadOptions(**site.read_options_of(source))
    paths = tuple(dict.fromkeys([*archived, *([source.path] if source and source.path else [])]))
    return [Place(fibre.name, paths, read_options, source.files if source else "*")] if paths else []


def _opened(place: Place, read_report: ReadReport) -> list[Recording]:
    own = ReadReport()
    recordings = []
    with suppress(InputError):  # an empty folder has no recordings, and the read report has any other cause
        recordings = open_recordings(wanted_files(place.paths, place.files), place.read_options, own)
    read_report.problems += own.problems
    return recordings


def _new_id(place: Place, recording: Recording) -> str:
    words = (iso(recording.start), f"{recording.layout.first_channel_m:g}", recording.pieces[0].name, place.fibre)
    return " ".join(filter(None, words))

"""The site file. Every mistake in it is named by its key."""

from __future__ import annotations

import hashlib
import os
import re
import tomllib
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, ValidationError, field_validator, model_validator

from daswatch.errors import InputError, SiteError, UsageError
from daswatch.files import PathLike, Stamp, stamp_of
from daswatch.io.tables.sheets import read_text
from daswatch.io.time_zones import time_zone
from daswatch.site.destinations import Console, Output
from daswatch.site.fibres import Fibre, Source
from daswatch.site.posts import in_metres
from daswatch.site.route import Route, read_route
from daswatch.site.stretches import Stretch, Works, Zone
from daswatch.site.tables import BACKSLASH_HINT, Crs, Positive, SitePath, Table, check_read_option

MAX_BYTES = 4 * 2**20


class Site(Table):
    name: str
    store: SitePath
    model: SitePath | None = None
    route: SitePath | None = None
    route_crs: Crs | None = None  # for every route that has none of its own
    route_spacing_m: Positive | None = None
    timezone: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    disk_budget_gb: Positive = 20.0
    source: Source | None = None
    listed_fibres: Annotated[list[Fibre], Field(alias="fibres")] = Field(default_factory=list)
    zones: list[Zone] = Field(default_factory=list)
    works: list[Works] = Field(default_factory=list)
    ignore: list[Stretch] = Field(default_factory=list)
    outputs: list[Output] = Field(default_factory=list)
    console: Console | None = None
    path: Path = Field(Path("site.toml"), alias="__path__")
    _routes: dict[str | None, Route] = PrivateAttr(default_factory=dict)
    _stamps: dict[Path, Stamp] = PrivateAttr(default_factory=dict)

    @field_validator("timezone")
    @classmethod
    def _a_zone(cls, name: str) -> str:
        check_read_option("timezone", name)
        return name

    @model_validator(mode="after")
    def _times_are_clear(self) -> Self:
        local = any(zone.schedule for zone in self.zones) or any(
            time.tzinfo is None for works in self.works for time in (works.start, works.end)
        )
        if local and self.timezone is None:
            raise ValueError("timezone: is needed for schedules and for works in local time, such as 'Europe/Oslo'")
        for k, works in enumerate(self.works, start=1):
            if self.instant(works.end) <= self.instant(works.start):
                raise ValueError(f"works[{k}].end: must be after start")
        return self

    @model_validator(mode="after")
    def _fibres_are_clear(self) -> Self:
        if self.listed_fibres and (self.source or self.route):
            raise ValueError(f"{'source' if self.source else 'route'}: with [[fibres]], each fibre gives its own")
        names = [fibre.name for fibre in self.listed_fibres]
        for k, fibre in enumerate(self.listed_fibres):
            if fibre.name in names[:k]:
                raise ValueError(f"fibres[{k + 1}].name: {fibre.name!r} is already the name of another fibre")
            for other in self.listed_fibres[:k]:
                if fibre.source and other.source and fibre.source.shares_files_with(other.source):
                    raise ValueError(
                        f"fibres[{k + 1}].source: would also read the samples of {other.name!r}; "
                        "give each a folder of its own, or a pattern in files"
                    )
        for table, stretches in (("zones", self.zones), ("works", self.works), ("ignore", self.ignore)):
            for k, stretch in enumerate(stretches, start=1):
                self.check_fibre_of(stretch, f"{table}[{k}].fibre")
        return self

    @model_validator(mode="after")
    def _addresses_are_clear(self) -> Self:
        """Zones that share a name are one zone to the control room."""
        names: dict[int, str] = {}
        addresses: dict[str, int] = {}
        for k, zone in enumerate(self.zones, start=1):
            if zone.address is None:
                continue
            if names.setdefault(zone.address, zone.name) != zone.name:
                raise ValueError(f"zones[{k}].address: {zone.address} is already that of {names[zone.address]!r}")
            if addresses.setdefault(zone.name, zone.address) != zone.address:
                raise ValueError(f"zones[{k}].address: a zone of the same name has {addresses[zone.name]}")
        return self

    def check_fibre_of(self, stretch: Stretch, key: str) -> None:
        names = [fibre.name for fibre in self.listed_fibres]
        needs_one = len(names) > 1 and stretch.from_kp is None
        if stretch.fibre not in names and (stretch.fibre is not None or needs_one):
            known = f"one of {', '.join(map(str, names))}" if names else "left out, as there are no [[fibres]]"
            raise ValueError(f"{key}: must be {known}")

    @classmethod
    def of_no_file(cls) -> Site:
        """One fibre, with no zones and no store."""
        return cls.model_validate({"name": "", "store": Path(os.devnull, "none.db")})

    @property
    def stamps(self) -> dict[Path, Stamp]:
        """The files that these settings were read from, as they then were."""
        return self._stamps

    @property
    def fibres(self) -> list[Fibre]:
        """A site that lists none has one with no name, from its `source` and `route`."""
        return self.listed_fibres or [Fibre.model_construct(name=None, source=self.source, route=self.route)]

    def fibre(self, name: str | None) -> Fibre:
        """The only fibre needs no name."""
        for fibre in self.fibres:
            if fibre.name == name or (name is None and len(self.fibres) == 1):
                return fibre
        if not self.listed_fibres:
            raise UsageError(f"{self.path}: lists no [[fibres]], so its fibre has no name")
        raise UsageError(f"name one of the site's fibres: {', '.join(str(fibre.name) for fibre in self.fibres)}")

    def key_of(self, fibre: Fibre, key: str) -> str:
        """Where in the file one of a fibre's keys is."""
        return f"fibres[{self.listed_fibres.index(fibre) + 1}].{key}" if self.listed_fibres else key

    @property
    def read_options(self) -> dict[str, Any]:
        """How to read the site's recordings, as its first source says."""
        return self.read_options_of(next((fibre.source for fibre in self.fibres if fibre.source), None))

    def read_options_of(self, source: Source | None, **given: Any) -> dict[str, Any]:
        """How to read a source's files, but for what is `given`. Times in their names are by default the site's."""
        read_options = (source.read_options if source else {}) | given
        pattern = read_options.get("name_time")
        if pattern and not read_options.get("timezone") and not re.search("%[SMf]_?Z|UTC", pattern):
            read_options["timezone"] = self.timezone
        return read_options

    @property
    def has_route(self) -> bool:
        return any(fibre.route for fibre in self.fibres)

    def route_of(self, fibre: Fibre) -> Route | None:
        """It is read once, so a later edit of its file does not change these settings."""
        if fibre.route is None:
            return None
        if fibre.name not in self._routes:
            crs = fibre.route_crs or self.route_crs
            spacing_m = fibre.route_spacing_m or self.route_spacing_m
            self._stamps.setdefault(fibre.route, stamp_of(fibre.route))
            try:
                self._routes[fibre.name] = read_route(fibre.route, crs, spacing_m, fibre.name)
            except InputError as error:
                raise self.mistake(self.key_of(fibre, "route"), error) from error
        return self._routes[fibre.name]

    def instant(self, time: datetime) -> datetime:
        """A time without a zone is the site's."""
        return time if time.tzinfo else time.replace(tzinfo=time_zone(self.timezone))

    def beside_store(self, what: str) -> Path:
        """The monitor's other files are named after the store."""
        return self.store.with_name(f"{self.store.stem}-{what}")

    @property
    def lock_path(self) -> str:
        """A monitor holds this file for as long as it uses the store."""
        return f"{self.store.resolve()}.lock"

    def file_of(self, fibre: Fibre, what: str) -> Path:
        """One of a fibre's own files. Its name may be any text, so the file has a hash of it."""
        suffix = f"-{hashlib.blake2s(fibre.name.encode(), digest_size=4).hexdigest()}" if fibre.name else ""
        return self.beside_store(what + suffix)

    def mistake(self, key: str, cause: object) -> SiteError:
        return SiteError(f"{self.path}: {key}: {cause}")


def load_site(path: PathLike | Site) -> Site:
    if isinstance(path, Site):
        return path
    path = Path(path)
    stamp = stamp_of(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SiteError(f"{path}: is past the limit of {MAX_BYTES // 2**20} MiB for a site file")
        values = {"name": path.stem, "store": f"{path.stem}.db"} | tomllib.loads(read_text(path))
        site = Site.model_validate(values | {"__path__": path}, context={"folder": path.absolute().parent})
    except OSError as error:
        raise SiteError(f"{path}: cannot be opened: {error.strerror}") from error
    except tomllib.TOMLDecodeError as error:
        hint = f"; {BACKSLASH_HINT}" if "\\" in error.doc.split("\n")[error.lineno - 1] else ""
        raise SiteError(f"{path}: is not TOML: {error}{hint}") from error
    except ValidationError as error:
        raise SiteError("\n".join(f"{path}: {described(one)}" for one in error.errors())) from None
    site.stamps[path] = stamp
    return in_metres(site)


def described(error: Any) -> str:
    """Entries of a list count from 1, as people count them."""
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    cause = {
        "missing": "is missing",
        "list_type": "must be a list; write a list of tables in double brackets",
        "model_type": "must be a table",
        "string_pattern_mismatch": "is not a valid name or address",
    }.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return (f"{key}: " * bool(key) + cause).replace(", __path__", "")

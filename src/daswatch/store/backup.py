"""Copying a whole site, while its monitor runs, into a folder from which it can be started."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Iterator, MutableMapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import tomlkit

from daswatch.errors import OutputError, StoreDamagedError
from daswatch.files import PathLike, replacing
from daswatch.io.tables.sheets import read_text
from daswatch.site.file import Site, load_site
from daswatch.store.store import Store

# The keys of each table that name something of the site's own. Recordings are not copied.
FILE_KEYS = {
    "": ("store", "model", "route"),
    "fibres": ("route",),
    "outputs": ("ca_file", "certificate", "private_key"),
    "console": ("certificate", "private_key", "labels"),
}
# What the monitor keeps beside the store, besides each fibre's state.
BESIDE_THE_STORE = (
    *("keys.json", "signed-out.json", "addresses.json", "labels.csv", "samples", "models", "evidence", "unsaved.jsonl"),
)
ELSEWHERE = "elsewhere"  # the folder for what lies outside the site file's own


def backup(site: PathLike, out: PathLike) -> Path:
    """Copy a site, and return the copy of its site file.

    Args:
        site: The site file. Its monitor may be running.
        out: A new or empty folder. It appears only once the copy is whole.
    """
    settings = load_site(site)
    out = Path(out)
    _check_place(settings, out)
    document = tomlkit.parse(read_text(settings.path))
    copies = _give_new_homes(document, settings.path.absolute().parent)
    store = copies.pop(settings.store, Path(settings.store.name))
    with replacing(out, parents=True) as draft:
        draft.mkdir(0o700)  # it holds the console's keys
        for original, copy in copies.items():
            for part in _with_sidecars(original):
                _copy(part, (draft / copy).with_name(part.name))
        _copy_the_store(settings, draft / store)
        (draft / settings.path.name).write_text(tomlkit.dumps(document), encoding="utf-8")
    return out / settings.path.name


def _check_place(site: Site, out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OutputError(f"{out}: holds something already; give each backup a new or an empty folder")
    sources = [fibre.source.path for fibre in site.fibres if fibre.source]
    for folder in filter(None, [*sources, site.model, *map(site.beside_store, BESIDE_THE_STORE)]):
        if out.resolve().is_relative_to(folder.resolve()):
            raise OutputError(f"{out}: lies inside {folder}, which the monitor uses; choose another place")


def _tables(document: MutableMapping[str, Any]) -> Iterator[tuple[MutableMapping[str, Any], str]]:
    """Each key that names a file, with its table."""
    for name, keys in FILE_KEYS.items():
        found = document.get(name, []) if name else document
        for table in found if isinstance(found, list) else [found]:
            yield from ((table, key) for key in keys if key in table)


def _give_new_homes(document: MutableMapping[str, Any], folder: Path) -> dict[Path, Path]:
    """Where in the backup each file goes. A path that leads out of the site's folder is rewritten in `document`."""
    copies: dict[Path, Path] = {}
    for table, key in _tables(document):
        given = Path(table[key]).expanduser()
        original = folder / given
        if given.is_absolute() or ".." in given.parts:
            copies.setdefault(original, Path(ELSEWHERE, str(len(copies) + 1), given.name))
            table[key] = copies[original].as_posix()
        else:
            copies[original] = given
    return copies


def _with_sidecars(path: Path) -> list[Path]:
    """A shapefile is several files."""
    if path.suffix.lower() != ".shp":
        return [path]
    return [other for other in path.parent.iterdir() if other.stem == path.stem and other.is_file()]


def _copy(original: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_dir():
        copy.mkdir(exist_ok=True)
        for child in original.iterdir():
            with suppress(FileNotFoundError):  # old evidence is deleted all the time
                if not child.name.startswith("."):  # those are half written
                    _copy(child, copy / child.name)
    else:
        shutil.copy2(original, copy)


def _copy_the_store(site: Site, copy: Path) -> None:
    """The states go first, since the store must have heard all that they have. The evidence follows its alarms."""

    def copy_beside(original: Path) -> None:
        with suppress(FileNotFoundError):
            _copy(original, copy.with_name(original.name))

    copy.parent.mkdir(parents=True, exist_ok=True)
    for fibre in site.fibres:
        copy_beside(site.file_of(fibre, "state"))
    with Store(site.store) as store, store.database.connection() as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")
        if (verdict := target.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
            raise StoreDamagedError(f"{site.store}: is damaged, so no backup was made: {verdict}")
    for name in BESIDE_THE_STORE:
        copy_beside(site.beside_store(name))

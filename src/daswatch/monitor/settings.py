"""A site file with all that it names, read and checked, and noticing that it has been edited."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from daswatch.errors import ModelError, UsageError
from daswatch.files import Stamp, stamp_of
from daswatch.models.devices import detection_gpu
from daswatch.models.model import Model, load_model
from daswatch.outputs.kinds import check_outputs
from daswatch.site.addresses import Addresses, addresses_of
from daswatch.site.fibres import Fibre
from daswatch.site.file import Site
from daswatch.site.ground import SharedGround
from daswatch.site.rules import Rules

LIVE_SOURCE_KEYS = {"silence_s", "check_clock"}  # these can change without opening the source anew


@dataclass(frozen=True)
class Settings:
    """`model` is the one that the site file names; operators may have chosen another."""

    site: Site
    model: Model
    ground: SharedGround
    addresses: Addresses

    @classmethod
    def of(cls, site: Site, before: Settings | None = None) -> Settings:
        """Raises `SiteError` for any mistake. `before` are the settings that a running monitor has."""
        if before and site.store != before.site.store:
            raise site.mistake("store", "can change only while the monitor is stopped")
        if before and site.device != before.site.device:
            raise site.mistake("device", "can change only while the monitor is stopped")
        if not site.store.parent.is_dir():
            raise site.mistake("store", f"the folder {site.store.parent} does not exist")
        check_outputs(site)
        try:
            model = before.model if before and site.model == before.site.model else load_model(site.model)
        except ModelError as error:
            raise site.mistake("model", error) from error
        rules_for(site, model)
        ground = SharedGround({fibre.name: site.route_of(fibre) for fibre in site.fibres})
        return cls(site, model, ground, addresses_of(site))

    @property
    def has_servers(self) -> bool:
        return any(output.is_a_server for output in self.site.outputs)


def check_device(site: Site, device: str) -> None:
    try:
        detection_gpu(device)
    except UsageError as error:
        raise site.mistake("device", error) from error


def rules_for(site: Site, model: Model) -> list[Rules]:
    return [Rules(site, fibre, model.names, model.threats) for fibre in site.fibres]


def source_settings(site: Site, fibre: Fibre) -> object:
    """If this is the same after an edit, the fibre keeps the source that it has open."""
    return fibre.source and (fibre.source.model_dump(exclude=LIVE_SOURCE_KEYS), site.read_options_of(fibre.source))


def editor_of(path: Path) -> str:
    """A file does not say who changed it, so its owner is the nearest that can be logged."""
    with suppress(OSError, KeyError, NotImplementedError):
        return f"{path.name}, owned by {path.owner()}"
    return path.name


class Edits:
    """Says when files have changed and then stood still from one look to the next, so none is read half written."""

    def __init__(self, stamps: Mapping[Path, Stamp]) -> None:
        self.taken = dict(stamps)
        self.seen = dict(stamps)

    def are_ready(self) -> bool:
        now = {path: stamp_of(path) for path in self.taken}
        is_ready = now == self.seen != self.taken
        self.seen = now
        if is_ready:
            self.taken = now
        return is_ready

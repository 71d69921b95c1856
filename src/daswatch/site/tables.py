"""What every table of a site file shares: its kinds of value, and how a strange key is refused."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from daswatch.errors import DaswatchError
from daswatch.io.read_options import ReadOptions
from daswatch.types import Severity

BACKSLASH_HINT = r"a backslash in double quotes is an escape, so put a Windows path in single quotes, as in 'D:\data'"


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    if re.search(r"[\b\t\n\f\r]", str(path)):
        raise ValueError(f"holds a tab or a line break; {BACKSLASH_HINT}")
    return (info.context or {}).get("folder", Path()) / path.expanduser()


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def in_lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def checked_address(text: str, schemes: Collection[str]) -> SplitResult:
    """Its messages never quote the address, which may hold a token."""
    try:
        address = urlsplit(text)
        usable = address.scheme in schemes and address.hostname and address.port != 0 and text.isprintable()
    except ValueError:
        usable = False
    if not usable or " " in text:
        raise ValueError(f"must be an address like {' or '.join(f'{scheme}://host:port' for scheme in schemes)}")
    if address.username is not None:
        raise ValueError("must not hold a user or a password; secrets come from the environment")
    return address


def check_read_option(name: str, value: Any) -> None:
    try:
        ReadOptions(**{name: value})
    except DaswatchError as error:
        raise ValueError(str(error).partition(" ")[2]) from None


def _a_crs(name: str) -> str:
    import pyproj

    try:
        pyproj.CRS(name)
    except pyproj.exceptions.CRSError:
        raise ValueError(f'{name!r} is no coordinate system; give one like "EPSG:32632"') from None
    return name


SitePath = Annotated[Path, AfterValidator(_beside_the_file)]
Metres = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
AnyCaseSeverity = Annotated[Severity, BeforeValidator(in_lower_case)]
Crs = Annotated[str, AfterValidator(_a_crs)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _no_strange_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                near = difflib.get_close_matches(key.lower(), known, 1)
                raise ValueError(
                    f"has no key {key!r}; " + (f"did you mean {near[0]}?" if near else f"it has {', '.join(known)}")
                )
        return values

    def _check_order(self, first_key: str, last_key: str) -> None:
        first = getattr(self, first_key)
        last = getattr(self, last_key)
        if first is not None and last is not None and last <= first:
            raise ValueError(f"{last_key} ({last:g}) must be above {first_key} ({first:g})")

    def _one_of(self, keys: Collection[str]) -> str:
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) != 1:
            raise ValueError(f"needs exactly one of {', '.join(keys)}")
        return given[0]

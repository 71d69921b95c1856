"""The ways to train that a comparison sets side by side."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

from daswatch.errors import UsageError
from daswatch.models.model import Model

SHARE = "share"
LIST_VALUED = ("bands", "branches")  # one value of these is itself a list, so only named variants can vary them
SELF_NAMING = ("method", "architecture")  # their values need no word before them
MAX_VARIANTS = 60  # more would be unreadable in a plot, and is a search, which is the job of tune

Inapplicable = Callable[[Mapping[str, Any]], Collection[str]]  # names the settings that some options cannot take


@dataclass(frozen=True)
class Variant:
    """One way to train. `settings` are all that it was given, and `varied` those that were given as lists."""

    title: str
    settings: Mapping[str, Any]
    varied: tuple[str, ...]

    @property
    def share(self) -> float:
        """The share of the training labels that it may use."""
        return float(self.settings.get(SHARE, 1))

    @property
    def options(self) -> dict[str, Any]:
        """The settings that are keywords of training."""
        return {name: value for name, value in self.settings.items() if name != SHARE}

    @property
    def name(self) -> str:
        return self.name_without() or "default"

    def name_without(self, setting: str | None = None) -> str:
        parts = [_worded(name, self.settings[name]) for name in self.varied if name != setting]
        return ", ".join(filter(None, [self.title, *parts]))

    def has(self, name: str, value: Any) -> bool:
        return name in self.settings and (self.settings[name] is value or self.settings[name] == value)

    def includes(self, other: Variant) -> bool:
        """Whether it has the title of `other`, and all of its settings."""
        return self.title == other.title and all(self.has(name, value) for name, value in other.settings.items())

    def without(self, names: Collection[str]) -> Variant:
        """The same variant, less some settings."""
        settings = {name: value for name, value in self.settings.items() if name not in names}
        return Variant(self.title, settings, tuple(name for name in self.varied if name not in names))


def plan_variants(
    settings: Mapping[str, Any],
    named: Mapping[str, Mapping[str, Any]] | None,
    known: Collection[str],
    inapplicable: Inapplicable = lambda options: (),
) -> list[Variant]:
    """Every combination of the settings that are lists, for each of the `named` variants.

    A setting that only some of them can take is left out of the others.
    """
    variants = []
    named = named or {"": {}}
    for title, own in named.items():
        merged = {**settings, **own}
        if unknown := sorted(set(merged) - {*known, SHARE}):
            raise UsageError(f"this comparison has no setting {', '.join(unknown)}; it has {', '.join(sorted(known))}")
        choices = {name: _choices(name, value) for name, value in merged.items()}
        varied = tuple(name for name, values in choices.items() if len(values) > 1)
        for values in product(*choices.values()):
            variants.append(Variant(title, dict(zip(choices, values, strict=True)), varied))
    if len(variants) > MAX_VARIANTS:
        raise UsageError(f"the settings make {len(variants)} variants, past the limit of {MAX_VARIANTS}")
    names = [variant.name for variant in variants]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"the variant {repeated[0]!r} is given twice")
    return _where_applicable(variants, named, inapplicable)


def _where_applicable(
    variants: Sequence[Variant], named: Mapping[str, Mapping[str, Any]], inapplicable: Inapplicable
) -> list[Variant]:
    """Take from each variant the settings that are meant for others, and drop it if it then adds nothing.

    A value that no variant can take stays, so that it is refused with its reason.
    """
    barred = [set(inapplicable(variant.options)) for variant in variants]

    def is_for_another(variant: Variant, name: str) -> bool:
        is_own = name in named[variant.title]
        return any(
            name not in names and other.has(name, variant.settings[name])
            for other, names in zip(variants, barred, strict=True)
            if other.title == variant.title or not is_own
        )

    trimmed = [
        variant.without([name for name in names & set(variant.settings) if is_for_another(variant, name)])
        for variant, names in zip(variants, barred, strict=True)
    ]
    kept: list[Variant] = []
    for variant in trimmed:
        has_fuller_twin = any(other.includes(variant) and not variant.includes(other) for other in trimmed)
        if not has_fuller_twin and not any(other.includes(variant) for other in kept):
            kept.append(variant)
    return kept


def _choices(name: str, value: Any) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) and name not in LIST_VALUED else [value]
    if not values:
        raise UsageError(f"{name} is an empty list; give one value or more")
    if name == SHARE and not all(isinstance(share, Real) and 0 < float(share) <= 1 for share in values):
        raise UsageError("--share must be above 0 and at most 1, such as 0.02 for 2% of the labels")
    return values


def _worded(name: str, value: Any) -> str:
    if name == SHARE:
        return f"{100 * value:g}% of labels"
    if name in SELF_NAMING:
        return str(value)
    shown = value.hash if isinstance(value, Model) else value
    return f"{name.removeprefix('start_').replace('_', ' ')} {shown}"

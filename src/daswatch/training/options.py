"""What `train`, `tune` and `compare` can be told about training a first stage."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from daswatch.errors import UsageError
from daswatch.files import PathLike
from daswatch.models.dense import DenseSSLAE
from daswatch.models.model import Model, load_model
from daswatch.training.fitting.recipe import Recipe
from daswatch.training.starting_point import PRESETS, Bands

SCRATCH = "scratch"


@dataclass(frozen=True)
class Options:
    """None leaves a choice to the recipe."""

    method: str = "sslae"
    start_from: Model | PathLike | None = None  # a model, or "scratch"; by default the bundled model
    preset: str = "default"
    recipe: str = "default"
    bands: Bands | None = None
    harmless: Collection[str] = ()
    nuisance_per_km_day: float | None = None  # a rate to reach, even if that misses intruders
    evidence: float | None = None  # instead of calibrating
    steps: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    alpha: float | None = None
    plateau_factor: float | None = None
    patience: int | None = None
    simulated_scenes: int | None = None
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.preset not in PRESETS or self.recipe not in ("default", "paper"):
            raise UsageError(f"--preset must be one of {', '.join(PRESETS)}, and --recipe default or paper")
        if self.preset != "default" and self.start_from not in (None, SCRATCH):
            raise UsageError("--preset makes a new network, so it cannot start --from a model")
        if self.seed < 0 or any(one is not None and not one > 0 for one in (self.nuisance_per_km_day, self.evidence)):
            raise UsageError("--nuisance and --evidence must be above 0, and --seed 0 or more")
        if self.recipe != "paper" and self._given("plateau_factor", "patience"):
            raise UsageError("--plateau-factor and --patience need --recipe paper; the default one has no plateau rule")
        if (self.simulated_scenes or 0) < 0:
            raise UsageError("--simulated-scenes must be 0 or more")

    def load_base(self) -> Model | None:
        """The model that training starts from, or None if it starts from scratch."""
        if self.start_from == SCRATCH or self.preset != "default":
            return None
        return load_model(self.start_from)

    def recipe_for(self, model: Model, pretrained: bool) -> Recipe:
        """The named recipe, with the settings that were given in place of its own."""
        dense = isinstance(model.network, DenseSSLAE)
        recipe = Recipe.paper() if self.recipe == "paper" else Recipe.default(dense, pretrained)
        schedule = replace(recipe.schedule, **self._given("steps", "learning_rate", "plateau_factor", "patience"))
        return replace(recipe, schedule=schedule, **self._given("method", "batch", "alpha", "simulated_scenes"))

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

"""How a first-stage model is trained."""

from __future__ import annotations

from dataclasses import dataclass

from daswatch.errors import UsageError
from daswatch.training.fitting.loop import Schedule

METHODS = ("sslae", "supervised", "frozen")


@dataclass(frozen=True)
class Recipe:
    """`batch` counts crops. One of the default network holds many windows, unless the windows are fixed."""

    schedule: Schedule
    batch: int
    method: str = "sslae"
    alpha: float = 0.9
    augment: bool = True  # flips, stretches, gains, dropouts, and labelled events moved onto other ground
    simulated_scenes: int = 150  # replayed, and mixed into the site's own background
    pseudo_labels: bool = True
    fixed_windows: bool = False  # the first paper's data set and plain loss, in place of fresh crops and our weights

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UsageError(f"--method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if not 0 < self.alpha <= 1:
            raise UsageError(f"--alpha must be above 0 and at most 1, not {self.alpha:g}")
        if self.schedule.steps < 2 or not self.schedule.learning_rate > 0 or self.batch < 1:
            raise UsageError("--steps must be at least 2, and the learning rate and the batch above 0")
        if not 0 < self.schedule.plateau_factor < 1 or self.schedule.patience < 0:
            raise UsageError("--plateau-factor must be between 0 and 1, and --patience 0 or more")

    @property
    def reconstructs(self) -> bool:
        """Whether it trains the decoder."""
        return self.method == "frozen" or (self.method == "sslae" and self.alpha < 1)

    def tunable(self) -> dict[str, float]:
        """The settings that `tune` chooses, as keywords of `train`."""
        schedule = self.schedule
        settings = {"steps": schedule.steps, "batch": self.batch, "learning_rate": schedule.learning_rate}
        if self.method == "sslae":
            settings["alpha"] = self.alpha
        if schedule.optimiser == "adam":
            settings |= {"plateau_factor": schedule.plateau_factor, "patience": schedule.patience}
        return settings

    def second_schedule(self, pretrained: bool) -> Schedule:
        """A site gives the second stage few examples, so one that is already trained is only nudged."""
        return Schedule(
            max(2, self.schedule.steps // (12 if pretrained else 5)), 0.0004 if pretrained else 0.004, checks=4
        )

    @classmethod
    def default(cls, dense: bool, pretrained: bool) -> Recipe:
        return cls(Schedule(1200, 0.002) if pretrained else Schedule(1600, 0.015), batch=4 if dense else 24)

    @classmethod
    def paper(cls) -> Recipe:
        """The joint loss alone, with Adam, on a fixed set of windows.

        The paper's batches of 1,024 to 8,192 are for a GPU. One of 100 is the least that holds two labelled windows
        when 2% have labels.
        """
        return cls(
            Schedule(1600, 0.003, "adam", max_gradient_norm=None),
            batch=100,
            alpha=0.5,
            augment=False,
            simulated_scenes=0,
            pseudo_labels=False,
            fixed_windows=True,
        )

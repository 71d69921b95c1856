"""How a first-stage model is trained."""

from __future__ import annotations

from dataclasses import dataclass

from daswatch.errors import UsageError
from daswatch.training.loop import Schedule

METHODS = ("sslae", "supervised", "frozen")


@dataclass(frozen=True)
class Recipe:
    """`batch` counts crops; a crop of the default network holds many windows, and one of the paper's, one."""

    schedule: Schedule
    batch: int
    method: str = "sslae"
    alpha: float = 0.9
    augment: bool = True  # flips, stretches, gains, dropouts, and labelled events moved onto other ground
    simulated_scenes: int = 150  # replayed, and mixed into the site's own background
    pseudo_labels: bool = True

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UsageError(f"--method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if not 0 < self.alpha <= 1:
            raise UsageError(f"--alpha must be above 0 and at most 1, not {self.alpha:g}")
        if self.schedule.steps < 2 or not self.schedule.learning_rate > 0 or self.batch < 1:
            raise UsageError("--steps must be at least 2, and the learning rate and the batch above 0")

    def second_schedule(self, pretrained: bool) -> Schedule:
        """A site gives the second stage few examples, so one that is already trained is only nudged."""
        return Schedule(
            max(2, self.schedule.steps // (12 if pretrained else 5)), 0.0004 if pretrained else 0.004, checks=4
        )

    @classmethod
    def default(cls, dense: bool, pretrained: bool) -> Recipe:
        return cls(Schedule(1200, 0.002) if pretrained else Schedule(1600, 0.015), batch=4 if dense else 24)

    @classmethod
    def paper(cls, dense: bool) -> Recipe:
        """The joint loss alone, with Adam."""
        return cls(
            Schedule(1600, 0.003, "adam"),
            4 if dense else 24,
            alpha=0.5,
            augment=False,
            simulated_scenes=0,
            pseudo_labels=False,
        )

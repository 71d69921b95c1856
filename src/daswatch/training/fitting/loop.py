"""The training loop that every network shares. A step depends only on the seed and its number, so runs resume."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from daswatch.errors import DivergedError
from daswatch.files import replacing

WARM_UP_STEPS = 30
ADAM_SHARE = 0.4  # beside Muon, Adam runs at this share of the rate


@dataclass(frozen=True)
class Schedule:
    """`muon` warms up, holds and decays to zero. `adam`, the first paper's way, cuts its rate when validation
    stalls and keeps the weights that validated best. `cosine` is Adam with a cosine decay."""

    steps: int
    learning_rate: float
    optimiser: str = "muon"
    plateau_factor: float = 0.5
    patience: int = 4
    checks: int = 20  # how often to validate and to save
    drop_steps: int = 0  # if set, the rate instead falls tenfold each time that so many steps have passed
    max_gradient_norm: float | None = 1.0


@dataclass
class History:
    """Filled in at each check."""

    steps: list[int]
    loss: list[float]
    error: list[float]


class Loop:
    """Trains the parameters of `network` that require gradients."""

    def __init__(self, network: nn.Module, schedule: Schedule, seed: int, checkpoint: Path | None = None) -> None:
        self.network = network
        self.schedule = schedule
        self.seed = seed
        self.checkpoint = checkpoint
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        # Muon is for hidden matrices; an output layer's few rows, and all else, are better off with Adam.
        hidden = [
            one for one in self.parameters if schedule.optimiser == "muon" and one.ndim == 2 and min(one.shape) >= 16
        ]
        rest = [one for one in self.parameters if not any(one is other for other in hidden)]
        self.optimisers: list[torch.optim.Optimizer] = [torch.optim.Adam(rest, fused=True)]
        self.shares = [ADAM_SHARE if schedule.optimiser == "muon" else 1.0]
        if hidden:
            self.optimisers.append(torch.optim.Muon(hidden, weight_decay=0.01, momentum=0.9))
            self.shares.append(1.0)
        self.history = History([], [], [])
        self.best: dict[str, Tensor] = {}

    def run(
        self,
        loss_of: Callable[[Generator, int], Tensor],
        error_of: Callable[[], float] | None = None,
        progress: Callable[[float], None] = lambda share: None,
    ) -> History:
        """`loss_of(rng, step)` draws a batch and gives its loss. `error_of()` validates."""
        schedule = self.schedule
        history = self.history
        losses = []
        if self.checkpoint and self.checkpoint.exists():
            self._load(self.checkpoint)
        for step in range(history.steps[-1] if history.steps else 0, schedule.steps):
            self.network.train()
            self.network.zero_grad()
            rng = np.random.default_rng([self.seed, step])
            torch.manual_seed(rng.integers(2**63))
            loss = loss_of(rng, step)
            loss.backward()
            if schedule.max_gradient_norm:
                nn.utils.clip_grad_norm_(self.parameters, schedule.max_gradient_norm)
            for optimiser, share in zip(self.optimisers, self.shares, strict=True):
                optimiser.param_groups[0]["lr"] = share * schedule.learning_rate * self._pace(step)
                optimiser.step()
            losses.append(loss.item())
            if (step + 1) * schedule.checks // schedule.steps > step * schedule.checks // schedule.steps:
                self._check(step + 1, float(np.mean(losses)), error_of)
                losses = []
            progress((step + 1) / schedule.steps)
        if self.best:
            self.network.load_state_dict(self.best)
        self.network.eval()
        return history

    def _pace(self, step: int) -> float:
        schedule = self.schedule
        if schedule.drop_steps:
            return 0.1 ** (step // schedule.drop_steps)
        if schedule.optimiser == "muon":
            return min((step + 1) / WARM_UP_STEPS, 1, (schedule.steps - step) / (0.7 * schedule.steps))
        if schedule.optimiser == "cosine":
            return (1 + math.cos(math.pi * step / schedule.steps)) / 2
        pace = 1.0
        best = math.inf
        stalled = 0
        for error in self.history.error:
            best, stalled = (error, 0) if error < best else (best, stalled + 1)
            if stalled > schedule.patience:
                pace = pace * schedule.plateau_factor
                stalled = 0
        return pace

    def _check(self, step: int, loss: float, error_of: Callable[[], float] | None) -> None:
        if not math.isfinite(loss):
            raise DivergedError("training diverged; lower the learning rate")
        self.history.steps.append(step)
        self.history.loss.append(loss)
        if error_of:
            self.network.eval()
            self.history.error.append(error := error_of())
            if self.schedule.optimiser == "adam" and error <= min(self.history.error):
                self.best = {name: value.clone() for name, value in self.network.state_dict().items()}
        if self.checkpoint:
            self._save(self.checkpoint)

    def _save(self, path: Path) -> None:
        tensors = {f"now/{name}": value for name, value in self.network.state_dict().items()}
        tensors |= {f"best/{name}": value for name, value in self.best.items()}
        for k, optimiser in enumerate(self.optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{k}/{index}/{name}": value for name, value in state.items()}
        with replacing(path) as draft:
            save_file(
                {name: value.contiguous() for name, value in tensors.items()},
                draft,
                {"history": json.dumps(vars(self.history))},
            )

    def _load(self, path: Path) -> None:
        tree: dict[str, Any] = {}
        with safe_open(path, "pt") as file:
            vars(self.history).update(json.loads(file.metadata()["history"]))
            for key in file.keys():  # noqa: SIM118
                *folders, name = key.split("/")
                node = tree
                for folder in folders:
                    node = node.setdefault(folder, {})
                node[name] = file.get_tensor(key).clone()
        self.network.load_state_dict(tree["now"])
        self.best = tree.get("best", {})
        for k, optimiser in enumerate(self.optimisers):
            state = {int(index): values for index, values in tree.get(str(k), {}).items()}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})

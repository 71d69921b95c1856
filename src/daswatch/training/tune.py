"""`daswatch.tune`: the paper's search, with a TPE sampler and a Hyperband pruner."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import torch

from daswatch.errors import DivergedError, InputError, UsageError
from daswatch.extras import require
from daswatch.files import PathLike
from daswatch.io.pieces import Source
from daswatch.models.model import Model
from daswatch.training.data.mixer import TrainingData
from daswatch.training.data.site_data import LabelSource
from daswatch.training.fitting.first_stage import fit
from daswatch.training.fitting.recipe import Recipe
from daswatch.training.train import Job
from daswatch.training.workspace import workspace
from daswatch.types import Progress, no_progress

if TYPE_CHECKING:
    import optuna


def _suggest(trial: optuna.trial.BaseTrial, recipe: Recipe) -> Recipe:
    """Around the recipe's own values. A larger batch gets fewer steps, so that every trial costs the same."""
    schedule = recipe.schedule
    batch = trial.suggest_categorical("batch", [max(1, recipe.batch // 2), recipe.batch, 2 * recipe.batch])
    rate = trial.suggest_float("learning_rate", schedule.learning_rate / 6, schedule.learning_rate * 6, log=True)
    schedule = replace(schedule, learning_rate=rate, steps=max(2, schedule.steps * recipe.batch // batch))
    if schedule.optimiser == "adam":
        schedule = replace(
            schedule,
            plateau_factor=trial.suggest_float("plateau_factor", 0.1, 0.9),
            patience=trial.suggest_int("patience", 2, 7),
        )
    alpha = trial.suggest_float("alpha", min(0.05, recipe.alpha), 1) if recipe.method == "sslae" else recipe.alpha
    return replace(recipe, schedule=schedule, batch=batch, alpha=alpha)


def search(
    new_model: Callable[[], Model],
    data: TrainingData,
    recipe: Recipe,
    trials: int,
    folder: Path,
    seed: int = 0,
    device: torch.device | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[Recipe, list[dict[str, Any]]]:
    """The recipe that validates best, and a record of the trials. The first trial is `recipe` itself.

    Finished trials are kept in `folder`, and are not run again.
    """
    import optuna
    from optuna.trial import TrialState

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name="daswatch",
        storage=f"sqlite:///{quote(str(folder / 'trials.db'))}",
        load_if_exists=True,
        pruner=optuna.pruners.HyperbandPruner(min_resource=4, max_resource=recipe.schedule.checks),
    )
    finished = (TrialState.COMPLETE, TrialState.PRUNED)
    while (done := len(study.get_trials(states=finished))) < trials:
        study.sampler = optuna.samplers.TPESampler(seed=seed + done, n_startup_trials=min(5, trials // 2 + 1))
        if not done:
            study.enqueue_trial({"batch": recipe.batch, "alpha": recipe.alpha, **vars(recipe.schedule)})

        def objective(trial: optuna.Trial, done: int = done) -> float:
            checks = count(1)

            def on_check(error: float) -> None:
                trial.report(error, next(checks))
                if trial.should_prune():
                    raise optuna.TrialPruned

            chosen = _suggest(trial, recipe)
            try:
                errors = fit(
                    new_model(),
                    data,
                    chosen,
                    seed,
                    device,
                    None,
                    lambda share: progress((done + share) / trials),
                    on_check,
                ).error
            except DivergedError:
                return 1e3
            return min(errors) if chosen.schedule.optimiser == "adam" else errors[-1]

        study.optimize(objective, n_trials=1)
    record = [
        {**trial.params, "error": trial.value, "pruned": trial.state is TrialState.PRUNED}
        for trial in study.get_trials(states=finished)
    ]
    return _suggest(optuna.trial.FixedTrial(study.best_params), recipe), record


def tune_job(job: Job, trials: int, progress: Progress) -> Model:
    require("tune", "tune")
    if trials < 1:
        raise UsageError("--trials must be at least 1")
    with workspace(job.out, ["tune", *job.identity()]) as folder:
        data = job.prepare(folder, progress)
        if not any(example.labels for example in data.validation):
            raise InputError("there is too little labelled time to hold any out, so there is nothing to tune on")
        best, record = search(
            job.new_model,
            data,
            job.recipe,
            trials,
            folder,
            job.options.seed,
            job.device,
            partial(progress, "Searching"),
        )
        final = folder / f"best-of-{len(record)}"
        final.mkdir(exist_ok=True)
        return job.finish(data, best, final, progress, trials=record, best_settings=best.tunable())


def tune(
    source: Source,
    labels: LabelSource,
    out: PathLike,
    trials: int = 12,
    *,
    progress: Progress = no_progress,
    **options: Any,
) -> Model:
    """As `train`, after a search for the batch size, the learning rate, alpha and, with Adam, its plateau rule.

    The model's `trained_on["best_settings"]` holds what was found, as keywords of `train`.
    """
    job = Job(source, labels, out, options)
    model = tune_job(job, trials, progress)
    job.warn(model)
    return model

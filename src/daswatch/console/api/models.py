"""Retraining, and switching between models."""

from collections import Counter

from fastapi import APIRouter
from pydantic import BaseModel, Field

from daswatch.console.api.common import Who
from daswatch.console.retrainer import Retrainer, TrainedModel, TrainingProgress


class Training(BaseModel):
    steps: int = Field(600, ge=20, le=20_000)


class Original(BaseModel):
    hash: str
    summary: str


class Models(BaseModel):
    """`error` says why the last training gave no model. `verdicts` and `labels` are counts by class."""

    training: TrainingProgress | None
    error: str | None
    in_use: str
    original: Original
    verdicts: dict[str, int]
    labels: dict[str, int]
    problems: list[str]
    models: list[TrainedModel]


def routes(retrainer: Retrainer) -> APIRouter:
    router = APIRouter()
    monitor = retrainer.monitor

    @router.get("/models")
    def models() -> Models:
        """The model in use, the site file's, those trained here with their comparisons, and any training."""
        original = monitor.settings.model
        drawn = retrainer.labelling.label_store.read()
        return Models(
            training=retrainer.training,
            error=retrainer.error,
            in_use=monitor.model.hash,
            original=Original(hash=original.hash, summary=original.trained_on.get("summary", "")),
            verdicts=Counter(one.label.label for one in retrainer.labelling.from_verdicts()),
            labels=Counter(one.row["class"] for one in drawn.entries),
            problems=drawn.problems,
            models=retrainer.models(),
        )

    @router.post("/models", status_code=202)
    def train(settings: Training, user: Who) -> None:
        retrainer.start(user.name, settings.steps)

    @router.post("/models/{hash}/use", status_code=202)
    def use(hash: str, user: Who) -> None:
        """Switch with no gap in detection. A refused model cannot be used."""
        retrainer.use(hash, user.name)

    return router

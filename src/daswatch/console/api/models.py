"""Retraining, and switching between models."""

from collections import Counter

from fastapi import APIRouter
from pydantic import BaseModel, Field

from daswatch.console.api.common import Who
from daswatch.console.workshop import Workshop
from daswatch.types import Json


class Training(BaseModel):
    steps: int = Field(600, ge=20, le=20_000)


def routes(workshop: Workshop) -> APIRouter:
    router, monitor = APIRouter(), workshop.monitor

    @router.get("/models")
    def models() -> Json:
        """The model in use, the site file's, those trained here with their comparisons, and any training."""
        original = monitor.settings.model
        return {
            "training": workshop.training,
            "error": workshop.error,
            "in_use": monitor.model.hash,
            "original": {"hash": original.hash, "summary": original.trained_on.get("summary", "")},
            "verdicts": Counter(row["class"] for row in workshop.labels.from_verdicts()),
            "labels": Counter(row["class"] for row in workshop.labels.drawn()),
            "models": workshop.models(),
        }

    @router.post("/models", status_code=202)
    def train(settings: Training, user: Who) -> None:
        workshop.start(user.name, settings.steps)

    @router.post("/models/{hash}/use", status_code=202)
    def use(hash: str, user: Who) -> None:
        """Switch with no gap in detection. A refused model cannot be used."""
        workshop.use(hash, user.name)

    return router

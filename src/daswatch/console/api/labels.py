"""Recordings, and the labels on them."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import AwareDatetime, BaseModel, Field, FiniteFloat

from daswatch.console import browsing
from daswatch.console.api.alarms import as_csv
from daswatch.console.api.common import Seconds, View
from daswatch.console.api.rows import Doubt, LabelRow, Recordings
from daswatch.console.labelling import Labelling
from daswatch.console.pixels import as_response
from daswatch.datasets.labels import class_name
from daswatch.datasets.tables import COLUMNS
from daswatch.errors import UsageError
from daswatch.features.grid import ROW_S
from daswatch.types import FAULT_CLASSES, Label


class NewLabel(BaseModel):
    recording: str
    label: str = Field(alias="class", max_length=60)
    start: AwareDatetime
    end: AwareDatetime
    position_m: FiniteFloat
    end_position_m: FiniteFloat
    width_m: Annotated[FiniteFloat, Field(gt=0)] | None = None

    def as_label(self) -> Label:
        try:
            name = class_name(self.label)
        except ValueError as error:
            raise UsageError(str(error)) from error
        if re.sub(r"\W+", "_", name) in FAULT_CLASSES:
            raise UsageError(f"{name} is the name of a fault, which no model learns; give the class another")
        ends_m = (round(self.position_m, 1), round(self.end_position_m, 1))
        return Label(name, self.start, self.end, *ends_m, self.width_m and round(self.width_m, 1))


def routes(labelling: Labelling) -> APIRouter:
    router = APIRouter()
    archive = labelling.archive

    @router.get("/recordings")
    def recordings() -> Recordings:
        return Recordings(**archive.ask(browsing.listing))

    @router.get("/recordings/waterfall")
    def waterfall(recording: str, end_s: Seconds, view: Annotated[View, Depends()]) -> Response:
        """As the live one, up to the POSIX time `end_s`."""
        rows = view.rows(max(view.step, round(end_s / ROW_S)))
        pixels = archive.ask(browsing.view, recording, rows, view.span_m, view.pixels)
        return as_response(pixels, (rows.max() + 1) * ROW_S, view.step * ROW_S)

    @router.get("/labels")
    def labels() -> list[LabelRow]:
        """Those of the site file's own table have no `id`, and cannot be deleted here."""
        return [LabelRow(**one.as_json()) for one in labelling.placed().labels]

    @router.get("/labels/problems")
    def problems() -> list[str]:
        """The rows of the label tables that cannot be used. They are left as they are."""
        return labelling.placed().problems

    @router.get("/labels.csv")
    def table() -> Response:
        """All that retraining would learn from, verdicts included, as a label table."""
        return as_csv("labels", COLUMNS[:7], labelling.lessons().rows)

    @router.post("/labels", status_code=201)
    def add(new: NewLabel) -> LabelRow:
        """The same label a second time is still one."""
        return LabelRow(**labelling.add(new.as_label(), new.recording).as_json())

    @router.delete("/labels/{id}", status_code=204)
    def remove(id: str) -> None:
        if not labelling.label_store.remove(id):
            raise HTTPException(404, "there is no such label")

    @router.get("/queue")
    def queue(again: bool = False, limit: Annotated[int, Query(ge=1, le=browsing.MOST_DOUBTS)] = 60) -> list[Doubt]:
        """The tracks that the model is least sure of, and nobody has judged. `again` does not look for new ones."""
        return [Doubt(**row) for row in labelling.queue(again, limit)]

    return router

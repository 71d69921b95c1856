"""Alarms and recorded events: finding them, looking at them and judging them."""

import tempfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from daswatch.alarms.alarm import Alarm
from daswatch.console.api.common import Who
from daswatch.console.api.rows import AlarmInFull, AlarmRow, AnsweredAlarm, EventRow, Waveform
from daswatch.console.sounds import Sound
from daswatch.io.tables.writing import csv_text
from daswatch.monitor.service import Monitor
from daswatch.store.export import TABLES, exported
from daswatch.store.store import Filter, Table
from daswatch.types import Json

Limit = Annotated[int, Query(ge=1, le=1000)]


class Action(BaseModel):
    action: Literal["acknowledge", "correct", "false_alarm", "real", "undo", "note"]
    note: str = Field("", max_length=2000)
    label: str = Field("", alias="class")
    revision: int | None = None  # that the operator saw


def as_csv(name: str, columns: tuple[str, ...], rows: Iterable[Json]) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(csv_text(columns, rows), media_type="text/csv", headers=headers)


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()
    store = monitor.store

    def wanted(
        since: str = "",
        until: str = "",
        zone: str = "",
        label: Annotated[str, Query(alias="class")] = "",
        state: str = "",
        fibre: str = "",
    ) -> Filter:
        return Filter.parse(monitor.site.timezone, since, until, zone, label, state, fibre)

    def found(id: str) -> Alarm:
        if (alarm := monitor.service.alarm(id)) is None:
            raise HTTPException(404, "there is no such alarm")
        return alarm

    def with_evidence(id: str) -> Alarm:
        if not monitor.evidence.waterfall((alarm := found(id)).id).exists():
            raise HTTPException(404, "this alarm has no evidence")
        return alarm

    def with_clip(alarm: Annotated[Alarm, Depends(with_evidence)]) -> Alarm:
        if "clip_m" not in (store.evidence(alarm.id) or {}) or not monitor.evidence.clip(alarm.id).exists():
            raise HTTPException(404, "this alarm has no raw clip")
        return alarm

    @lru_cache(4)
    def heard(id: str, place_m: float, until_s: float) -> Sound:
        return Sound.of(monitor.evidence.clip(id), place_m)

    def sound(alarm: Annotated[Alarm, Depends(with_clip)]) -> Sound:
        evidence = store.evidence(alarm.id) or {}
        return heard(alarm.id, evidence["place_m"], evidence["clip_end_s"])

    def page(table: Table, filter: Filter, limit: int, after: str) -> list[Json]:
        return store.page(table, filter, limit, store.row(table, after) if after else None)

    @router.get("/alarms")
    def alarms(filter: Annotated[Filter, Depends(wanted)], limit: Limit = 100, after: str = "") -> list[AnsweredAlarm]:
        """Newest first. For the next page, give the last one's `id` as `after`."""
        return [AnsweredAlarm(**store.with_answers(row)) for row in page("alarms", filter, limit, after)]

    @router.get("/events")
    def events(filter: Annotated[Filter, Depends(wanted)], limit: Limit = 100, after: str = "") -> list[EventRow]:
        """Every recorded event, whether or not it alarmed. It is paged as the alarms are."""
        return [EventRow(**row) for row in page("events", filter, limit, after)]

    def add_export(table: Table) -> None:
        @router.get(f"/{table}.csv", name=f"{table} as CSV")
        def export(filter: Annotated[Filter, Depends(wanted)]) -> Response:
            return as_csv(table, TABLES[table], exported(store, table, filter, monitor.site.timezone))

    add_export("alarms")
    add_export("events")

    @router.get("/rejected")
    def rejected() -> list[Json]:
        """The messages that an output refused for good."""
        return store.rejected()

    @router.get("/alarms/{id}")
    def alarm(alarm: Annotated[Alarm, Depends(found)]) -> AlarmInFull:
        """With its history, and the edges of its evidence."""
        history: list[Json] = monitor.service.read(lambda: store.history(alarm.id), [])
        evidence = monitor.service.read(lambda: store.evidence(alarm.id), None)
        return AlarmInFull.model_validate(alarm.as_json() | {"history": history, "evidence": evidence})

    @router.post("/alarms/{id}")
    def act(alarm: Annotated[Alarm, Depends(found)], given: Action, user: Who) -> AlarmRow:
        answered = monitor.service.act(alarm.id, given.action, user.name, given.note, given.label, given.revision)
        return AlarmRow(**answered.as_json())

    @router.get("/alarms/{id}/waterfall.png")
    def waterfall(alarm: Annotated[Alarm, Depends(with_evidence)]) -> Response:
        return Response(monitor.evidence.waterfall(alarm.id).read_bytes(), media_type="image/png")

    @router.get("/alarms/{id}/clip.h5")
    def clip(alarm: Annotated[Alarm, Depends(with_clip)]) -> Response:
        """The raw samples, as PRODML."""
        return FileResponse(monitor.evidence.clip(alarm.id), filename=f"{alarm.id}.h5")

    @router.get("/alarms/{id}/waveform")
    def waveform(sound: Annotated[Sound, Depends(sound)]) -> Waveform:
        return Waveform(**sound.waveform())

    @router.get("/alarms/{id}/spectrogram.png")
    def spectrogram(sound: Annotated[Sound, Depends(sound)]) -> Response:
        return Response(sound.spectrogram(), media_type="image/png")

    @router.get("/alarms/{id}/audio.wav")
    def audio(sound: Annotated[Sound, Depends(sound)]) -> Response:
        """It takes a `Range`, without which a browser cannot skip forward."""
        folder = tempfile.TemporaryDirectory()
        (file := Path(folder.name, "audio.wav")).write_bytes(sound.audio())
        headers = {"ETag": f'"{sound.start_s}-{len(sound.trace)}"'}  # the same for each part, though the file is new
        return FileResponse(file, headers=headers, media_type="audio/wav", background=BackgroundTask(folder.cleanup))

    return router

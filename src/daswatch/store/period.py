"""What a store holds of one period, as tables for a report."""

from __future__ import annotations

import pandas as pd

from daswatch.store.store import Store
from daswatch.types import VEHICLE, Json, from_seconds, iso

ANSWERS = "'acknowledged', 'corrected', 'dismissed'"
COVER = ("fibre", "state", "from_m", "to_m", "start", "end", "detail", "watched_from")
ALARMS = ("start", "class", "zone", "fibre", "position_m", "verdict", "answered_in_s")
MOST_NOTES = 200


def ledger(store: Store, since_s: float, until_s: float) -> pd.DataFrame:
    """In the order in which it was written."""
    rows = []
    if store.has("cover"):
        last = "watched_from" if store.has("works") else "NULL"
        query = f"SELECT {', '.join(COVER[:-1])}, {last} FROM cover WHERE end > ? AND start < ? ORDER BY rowid"
        rows = store.database.rows(query, (since_s, until_s))
    return pd.DataFrame(rows, columns=COVER).astype(dict.fromkeys(COVER[2:6], float))


def alarms(store: Store, since_s: float, until_s: float) -> pd.DataFrame:
    """Those that began in it. The verdict of one that nobody closed is `acknowledged` or `unanswered`."""
    query = f"""
        SELECT start, class, zone, body ->> '$.fibre', body ->> '$.position_m',
            coalesce(body ->> '$.verdict', iif(body ->> '$.acknowledged', 'acknowledged', 'unanswered')),
            (SELECT min(time) FILTER (WHERE change IN ({ANSWERS})) - min(time) FROM history WHERE alarm = alarms.id)
        FROM alarms WHERE start >= ? AND start < ? AND json_valid(body)
    """
    table = pd.DataFrame(store.database.rows(query, (since_s, until_s)), columns=ALARMS)
    return table.astype(dict.fromkeys(("start", "position_m", "answered_in_s"), float))


def silenced(store: Store, since_s: float, until_s: float) -> list[Json]:
    """How many events raised no alarm, by why. Traffic is left out, as there is so much of it."""
    counts: dict[str, int] = {}
    label = ""
    # Going from class to class through the index never reads the rows of the traffic.
    while label := store.database.one("SELECT min(class) FROM events WHERE class > ?", [label])[0]:
        query = (
            "SELECT body ->> '$.reason', count(*) FROM events INDEXED BY events_by_class "
            "WHERE class = ? AND start >= ? AND start < ? AND json_valid(body) GROUP BY 1"
        )
        for reason, count in store.database.rows(query, (label, since_s, until_s)) if label != VEHICLE else ():
            if reason and reason != "harmless":
                counts[reason] = counts.get(reason, 0) + count
    return [{"reason": reason, "events": count} for reason, count in sorted(counts.items(), key=lambda one: -one[1])]


def notes(store: Store, since_s: float, until_s: float) -> list[Json]:
    """The latest that operators wrote in it, oldest first."""
    query = (
        "SELECT time, who, alarm, class, note FROM history WHERE note != '' AND who != '' AND time >= ? AND time < ? "
        f"ORDER BY number DESC LIMIT {MOST_NOTES}"
    )
    return [
        {"time": iso(from_seconds(time_s)), "who": who, "alarm": id, "class": label, "note": note}
        for time_s, who, id, label, note in reversed(store.database.rows(query, (since_s, until_s)))
    ]

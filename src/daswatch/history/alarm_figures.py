"""What the alarms of a period come to: their verdicts, how soon they were answered, floods, and the worst spots."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import tzinfo

import numpy as np
import pandas as pd

from daswatch.types import FAULT_CLASSES, Json, from_seconds, iso

VERDICTS = ("real", "false_alarm", "acknowledged", "unanswered")
# More than ten alarms in ten minutes is more than one operator can handle, by ISA-18.2.
FLOOD_ALARMS = 10
FLOOD_S = 600.0
SPOT_M = 60.0  # about as far as the alarms of one source scatter
WORST_SPOTS = 10
FEWEST_AT_A_SPOT = 3  # with no verdict; fewer may well be chance
MOSTLY = 0.7
BRIEF_S = 3 * 86400.0
DAY_HOURS = (6, 22)
NARROW_M = 8.0  # alarms that scatter less than this come from one or two channels


def by_zone_and_class(alarms: pd.DataFrame) -> list[Json]:
    counts = alarms.groupby(["zone", "class", "verdict"], dropna=False).size()
    rows: dict[tuple[str | None, str], Json] = {}
    for (zone, label, verdict), count in counts.items():
        name = zone if isinstance(zone, str) else None
        row = rows.setdefault((name, label), {"zone": name, "class": label, "alarms": 0} | dict.fromkeys(VERDICTS, 0))
        row[verdict] = int(count)
        row["alarms"] += int(count)
    return list(rows.values())


def answering(alarms: pd.DataFrame) -> Json:
    """From when each was raised until a person first responded, by the machine's clock."""
    waits_s = alarms["answered_in_s"].dropna()
    shares = {"median_s": 0.5, "90th_percentile_s": 0.9, "longest_s": 1.0}
    figures = {name: float(waits_s.quantile(share)) if len(waits_s) else None for name, share in shares.items()}
    return {"answered": len(waits_s), "never": len(alarms) - len(waits_s), **figures}


def floods(alarms: pd.DataFrame) -> list[Json]:
    starts_s = np.sort(alarms["start"].to_numpy(float))
    is_flooded = np.zeros(len(starts_s), bool)
    too_many = starts_s[FLOOD_ALARMS:] - starts_s[:-FLOOD_ALARMS] <= FLOOD_S
    for k in range(FLOOD_ALARMS + 1):
        is_flooded[k : k + len(too_many)] |= too_many
    flooded_s = starts_s[is_flooded]
    runs = np.split(flooded_s, np.flatnonzero(np.diff(flooded_s) > FLOOD_S) + 1)
    return [
        {"since": iso(from_seconds(run[0])), "until": iso(from_seconds(run[-1])), "alarms": len(run)}
        for run in runs
        if len(run)
    ]


def worst_spots(alarms: pd.DataFrame, local: tzinfo) -> list[Json]:
    """By how many alarms were closed as false there, and then by how many nobody judged."""
    suspects = alarms[
        ~alarms["class"].isin(FAULT_CLASSES) & (alarms["verdict"] != "real") & alarms["position_m"].notna()
    ]
    spots = [spot for _, own in suspects.groupby("fibre", dropna=False) for spot in _spots(own)]
    spots.sort(key=lambda spot: (-(spot["verdict"] == "false_alarm").sum(), -len(spot)))
    return [_described(spot, local) for spot in spots[:WORST_SPOTS]]


def _spots(alarms: pd.DataFrame) -> Iterator[pd.DataFrame]:
    alarms = alarms.sort_values("position_m")
    places_m = alarms["position_m"].to_numpy(float)
    # One false alarm outweighs any number that have no verdict.
    weights = np.where(alarms["verdict"] == "false_alarm", len(alarms) + FEWEST_AT_A_SPOT, 1)
    stops = np.searchsorted(places_m, places_m + SPOT_M, side="right")
    for _ in range(WORST_SPOTS):
        sums = np.append(0, np.cumsum(weights))
        totals = (sums[stops] - sums[:-1]) * (weights > 0)
        first = int(totals.argmax())
        if totals[first] < FEWEST_AT_A_SPOT:
            return
        own = slice(first, stops[first])
        yield alarms.iloc[own][weights[own] > 0]
        weights[own] = 0


def _described(spot: pd.DataFrame, local: tzinfo) -> Json:
    def commonest(column: str) -> str | None:
        return next(iter(spot[column].mode()), None)

    return {
        "fibre": commonest("fibre"),
        "from_m": float(spot["position_m"].min()),
        "to_m": float(spot["position_m"].max()),
        "zone": commonest("zone"),
        "class": commonest("class"),
        "alarms": len(spot),
        "false_alarms": int((spot["verdict"] == "false_alarm").sum()),
        "mend": _mend(spot, str(commonest("class")), local),
    }


def _mend(spot: pd.DataFrame, label: str, local: tzinfo) -> str:
    """What the pattern of a spot's alarms suggests."""
    if not (spot["verdict"] == "false_alarm").any():
        return "Nobody has judged these. Look at a few, and close each as real or false."
    hours = pd.to_datetime(spot["start"], unit="s", utc=True).dt.tz_convert(local).dt.hour
    is_by_day = hours.between(*DAY_HOURS, inclusive="left").mean() >= MOSTLY + 0.2
    is_one_class = (spot["class"] == label).mean() >= MOSTLY
    if label in ("footsteps", "vehicle") and is_one_class:
        if is_by_day:
            return f"They come by day, as on a path. Mute {label} in a zone here, and arm it for them at night."
        return (
            f"They come at all hours. Retrain on these verdicts, or mute {label} in a zone here if it is a public way."
        )
    if len(spot) >= FEWEST_AT_A_SPOT and not is_one_class and spot["position_m"].std() < NARROW_M / 2:
        return "Many classes come from a few metres, as from a bad splice or connector. Have it inspected."
    if len(spot) >= FEWEST_AT_A_SPOT and np.ptp(spot["start"]) < BRIEF_S and is_by_day and label != "unknown":
        return (
            "They came within a few days, in working hours. Ask who was working, and enter such work as planned works."
        )
    if label in ("machinery", "unknown"):
        return (
            "It is probably a pump or a fan that switches. Retrain on these verdicts, and shelve the spot until then."
        )
    return "Retrain on these verdicts. If that is not enough, lower the sensitivity of a zone here."

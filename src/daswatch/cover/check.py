"""All the checks of one stretch of fibre, with what they have learnt of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from daswatch import wording
from daswatch.cover.excused import Excused
from daswatch.cover.findings import Finding, Reason, Span, runs_of
from daswatch.cover.fingerprint import LOOK_TICKS, WINDOW_LOOKS, Fingerprint, Looks, pattern_of
from daswatch.cover.freshness import Freshness
from daswatch.cover.hearing import Hearing
from daswatch.cover.probe import TICK_S, Probe
from daswatch.cover.quiet_cuts import Comparison, find_quiet_cut, is_still_dead
from daswatch.cover.splices import find_splice, is_in_place
from daswatch.cover.sudden_cuts import CLEAR_TICKS, CONFIRM_TICKS, FORGIVEN, SuddenCutFinder
from daswatch.cover.tails import typical
from daswatch.types import Layout

DEAD_M = 25.0  # a shorter masked stretch is still heard by the channels beside it
DEAD_CHANNELS = 3
DEAD_TICKS = 10
MOST_MASKED_RUNS = 50  # that the ledger lists one by one
WINDOW_S = WINDOW_LOOKS * LOOK_TICKS * TICK_S
CUT_LOOKS = 2
SPLICE_LOOKS = 6  # so that the first and the last judgement share no look
CLEAR_LOOKS = 3
SAME_PLACE_M = 30.0
JOLT_DB = 4.0  # on the whole fibre within 1.5 s; rain sets in more slowly than a plug is pulled
JOLT_MEMORY_S = 2 * WINDOW_S
FEWEST_CHANNELS = 4  # with fewer, a cut cannot be told from a bad channel, and only masks count


class Suspicion:
    """Something wrong from `channel` to the end, which must be seen in successive looks to be believed or dropped."""

    STATE = ("channel", "shift", "sure", "since_s", "seen", "missed")

    def __init__(self, needed: int) -> None:
        self.needed = needed
        self.channel: int | None = None
        self.shift = 0  # channels, of a splice
        self.sure = False  # of a cut
        self.since_s = 0.0
        self.seen = 0
        self.missed = 0

    @property
    def confirmed(self) -> int | None:
        return self.channel if self.seen >= self.needed else None

    def see(self, channel: int, near: int, now_s: float) -> None:
        if self.channel is None or (self.seen < self.needed and abs(channel - self.channel) > near):
            self.channel = channel
            self.since_s = round(now_s - WINDOW_S, 1)
            self.seen = 0
        elif channel < self.channel - near:
            self.channel = channel
        self.seen += 1
        self.missed = 0

    def miss(self) -> None:
        self.missed += 1
        if self.seen < CUT_LOOKS or self.missed >= CLEAR_LOOKS:
            self.drop()

    def drop(self) -> None:
        self.channel = None
        self.seen = 0


class FibreCheck:
    """Give each tick's probe to `listen`, then the detector's mask to `note_masked`, and read `findings`.

    The checks see only the watched channels, so a cut's tail ends where the watched fibre does.
    """

    STATE = (
        *("watched", "excused", "jolted_s", "fingerprint", "looks", "sudden", "quiet_cut", "splice", "freshness"),
        *("masked_for", "ticks", "now_s", "cut_since_s", "distrusted_looks", "hearing"),
    )

    def __init__(self, layout: Layout, unwatched: Sequence[Span] = ()) -> None:
        """`unwatched` are the stretches that the site file leaves out."""
        self.layout = layout
        self.unwatched = unwatched
        self.excused = Excused(np.zeros(layout.channels, bool))
        self.jolted_s = 0.0  # when the level of the whole fibre last jumped, or may have in a gap
        self.freshness = Freshness(layout.channels)
        self.hearing = Hearing(layout)
        self.masked_for = np.zeros(layout.channels, np.float32)  # ticks, less those forgiven
        self.now_s = 0.0
        self.start_afresh()

    def as_now_watched(self) -> FibreCheck:
        """For when the site file may have come to leave out other stretches."""
        if np.array_equal(self.watched, self.watched_channels()):
            return self
        check = FibreCheck(self.layout, self.unwatched)
        check.inherit(self)
        check.now_s = self.now_s
        return check

    def start_afresh(self) -> None:
        """Forget what the fibre was like."""
        self.watched = self.watched_channels()
        self.fingerprint = Fingerprint.blank(len(self.watched))
        self.looks = Looks(len(self.watched))
        self.sudden = SuddenCutFinder(len(self.watched), self.layout.spacing_m)
        self.quiet_cut = Suspicion(CUT_LOOKS)
        self.splice = Suspicion(SPLICE_LOOKS)
        self.ticks = 0
        self.cut_since_s = 0.0
        self.distrusted_looks = 0

    def watched_channels(self) -> np.ndarray:
        positions_m = self.layout.positions_m
        watched = ~self.excused.channels
        for from_m, to_m in self.unwatched:
            watched &= (positions_m < from_m) | (positions_m > to_m)
        return np.flatnonzero(watched)

    def inherit(self, other: FibreCheck) -> None:
        """Take over, place by place, what was learnt in another layout or with other stretches left out."""
        places = _same_places(self.layout.positions_m, other.layout.positions_m, other.layout.spacing_m)
        self.excused = Excused(np.append(other.excused.channels, False)[places])
        self.start_afresh()
        old = _same_places(self._positions_m, other._positions_m, other.layout.spacing_m)
        ours = (self.layout.rate_hz, self.layout.spacing_m)
        same_traits = np.allclose(ours, (other.layout.rate_hz, other.layout.spacing_m), rtol=1e-3)
        self.hearing.inherit(other.hearing, bool(same_traits))
        self.fingerprint = other.fingerprint.at(old, bool(same_traits))
        if same_traits and other.sudden.usual_db is not None:
            self.sudden.usual_db = np.append(other.sudden.usual_db, np.nan)[old]
            if (
                other.quiet_cut.confirmed is not None
                and (beyond := np.flatnonzero(old >= other.quiet_cut.confirmed)).size
            ):
                vars(self.quiet_cut).update(vars(other.quiet_cut), channel=int(beyond[0]))

    def presume_cut(self, place_m: float) -> None:
        """Before the first tick: the tail must not be learnt as sound, and stays cut while it is unlike the rest."""
        if (channel := int(np.searchsorted(self._positions_m, place_m - 0.1))) < len(self.watched):
            self.sudden.cut = channel

    def accept(self) -> None:
        """Take the fibre as it now is: excuse what is lost, and learn the rest anew."""
        lost = self.excused.channels | (self.masked_for >= DEAD_TICKS)
        if (cut := self._cut) is not None:
            lost[self.watched[cut] :] = True
        self.excused = Excused(lost)
        self.hearing.accept()
        self.masked_for[:] = 0
        self.start_afresh()

    @property
    def settled(self) -> bool:
        """Whether it has heard enough for the lack of a finding to mean anything."""
        return self.ticks >= DEAD_TICKS + 2

    def listen(self, probe: Probe | None, now_s: float) -> int | None:
        """Check a tick that ends at `now_s`. Returns the channel from which the detector must believe nothing."""
        if abs(now_s - self.now_s) > 3 * TICK_S:
            self.sudden.recent_db = []
            self.jolted_s = now_s
        self.now_s = now_s
        if probe:
            self.ticks += 1
            self.freshness.push(probe.signatures)
            if len(self.watched) >= FEWEST_CHANNELS:
                self._check(_of_channels(probe, self.watched))
            if probe.noise_db is not None:
                self.hearing.push(probe.noise_db, self._heard_channels(), now_s)
            if self.excused.has_revived(probe):
                self.masked_for[self.excused.channels] = 0
                self.excused = Excused(np.zeros(self.layout.channels, bool))
                self.start_afresh()
        # A tail that comes and goes is examined while it is there.
        return None if self.sudden.suspect is None else int(self.watched[self.sudden.suspect])

    def note_masked(self, masked: np.ndarray) -> None:
        """`masked[channel]` is true where the detector could not use all of the tick."""
        if self.sudden.suspect is not None:
            masked = masked & (np.arange(len(masked)) < self.watched[self.sudden.suspect])
        was_dead = self.masked_for >= DEAD_TICKS
        self.masked_for = np.maximum(self.masked_for + np.where(masked, 1, np.float32(-FORGIVEN)), 0)
        # A dead channel needs as long as a cut does to count as live again.
        self.masked_for[masked & (self.masked_for >= DEAD_TICKS)] = DEAD_TICKS + FORGIVEN * CLEAR_TICKS
        self.masked_for[was_dead & (self.masked_for < DEAD_TICKS)] = 0

    def findings(self) -> list[Finding]:
        return [*self._tail_findings(), *self._masked_findings(), *self._deaf_findings(), *self._other_findings()]

    @property
    def _positions_m(self) -> np.ndarray:
        return self.layout.positions_m[self.watched]

    @property
    def _cut(self) -> int | None:
        """Among the watched channels."""
        quiet = self.quiet_cut.confirmed
        if self.sudden.cut is None or (quiet is not None and quiet < self.sudden.cut - self._near):
            return quiet
        return self.sudden.cut

    @property
    def _near(self) -> int:
        return round(SAME_PLACE_M / self.layout.spacing_m)

    def _heard_channels(self) -> np.ndarray:
        """The mask of those that are watched, and neither dead nor beyond a cut."""
        heard = np.zeros(self.layout.channels, bool)
        heard[self.watched[: self._cut][: self.sudden.suspect]] = True
        return heard & (self.masked_for < DEAD_TICKS)

    def _check(self, probe: Probe) -> None:
        was_cut = self.sudden.cut
        self.sudden.push(probe)
        with np.errstate(invalid="ignore"):
            if abs(typical(self.sudden.recent_db[-1] - self.sudden.recent_db[0])) > JOLT_DB:
                self.jolted_s = self.now_s
        if self.sudden.cut != was_cut:
            self.cut_since_s = round(self.now_s - CONFIRM_TICKS * TICK_S, 1)
            if was_cut is not None:  # the looks that are kept still hold that cut, and must never be learnt
                self.distrusted_looks = WINDOW_LOOKS + 2
        if not self.looks.push(probe) or (leaving := self.looks.leaving) is None:
            return
        if self.fingerprint.looks:
            self._judge(self.looks.window)
        trusted = np.ones(len(self.watched), bool)
        for edge in (self.sudden.cut, self.quiet_cut.channel, self.splice.channel):
            if edge is not None:
                trusted[edge:] = False
        if self.distrusted_looks:
            self.distrusted_looks -= 1
        else:
            self.fingerprint.learn(leaving, trusted)

    def _judge(self, window: np.ndarray) -> None:
        if self._judge_splice(pattern_of(window.mean(axis=0))):
            self.quiet_cut.drop()
            return
        comparison = Comparison.of(window, self.fingerprint)
        known = self.quiet_cut.confirmed
        was_jolted = self.now_s - self.jolted_s < JOLT_MEMORY_S
        cut = find_quiet_cut(comparison, self.sudden.shortest, was_jolted)
        if cut and (cut.channel or self._cut in (None, 0)):
            if known is None:
                self.quiet_cut.sure = cut.sure
            self.quiet_cut.sure |= self.sudden.cut is not None
            self.quiet_cut.see(cut.channel, self._near, self.now_s)
        elif known is not None and is_still_dead(comparison, known):
            self.quiet_cut.see(known, self._near, self.now_s)
        else:
            self.quiet_cut.miss()
            if self._cut is None and self.splice.channel is None and comparison.is_renewed:
                self.fingerprint.forget_traits()

    def _judge_splice(self, pattern: np.ndarray) -> bool:
        """Whether the pattern has moved. Once that is confirmed it waits for a person, who must mend the zones."""
        learnt = self.fingerprint.pattern
        if self.sudden.cut is not None:
            return False
        if splice := find_splice(pattern, learnt, self.layout.spacing_m):
            if abs(splice.shift - self.splice.shift) > 1 and self.splice.confirmed is None:
                self.splice.drop()
            self.splice.see(splice.channel, len(self.watched), self.now_s)
            self.splice.shift = splice.shift
        elif self.splice.confirmed is None or is_in_place(pattern, learnt, self.splice.confirmed):
            self.splice.miss()
        return splice is not None

    def _tail_findings(self) -> Iterator[Finding]:
        end_m = self.layout.last_channel_m
        if (cut := self._cut) is not None:
            from_m = self._place_m(self.watched[cut])
            since_s = self.cut_since_s if cut == self.sudden.cut else self.quiet_cut.since_s
            if cut == self.sudden.cut or self.quiet_cut.sure:
                detail = f"nothing is heard from {from_m:,.0f} m to the end, at {end_m:,.0f} m"
                yield Finding(Reason.CUT, from_m, self._span(0, self.layout.channels)[1], since_s, detail)
            else:
                detail = f"from {from_m:,.0f} m on, the fibre gives a steady noise that is not its own; it may be cut"
                yield Finding(Reason.IMPLAUSIBLE, from_m, self._span(0, self.layout.channels)[1], since_s, detail)
        if (splice := self.splice.confirmed) is not None:
            from_m = self._place_m(self.watched[splice])
            shift_m = self.splice.shift * self.layout.spacing_m
            detail = (
                f"the fibre is about {abs(shift_m):,.0f} m {'longer' if shift_m > 0 else 'shorter'} near "
                f"{from_m:,.0f} m, so every place beyond has moved; mend the zones and the route, and accept the fibre"
            )
            yield Finding(Reason.CHANGED, from_m, self._span(0, self.layout.channels)[1], self.splice.since_s, detail)

    def _masked_findings(self) -> Iterator[Finding]:
        masked = np.zeros(self.layout.channels, bool)
        masked[self.watched[: self._cut]] = self.masked_for[self.watched[: self._cut]] >= DEAD_TICKS
        since_s = round(self.now_s - DEAD_TICKS * TICK_S, 1)
        runs = sorted(runs_of(masked), key=lambda run: run[0] - run[1]) if masked.any() else []
        for rank, (first, stop) in enumerate(runs):
            if stop - first >= max(DEAD_CHANNELS, DEAD_M / self.layout.spacing_m):
                detail = f"{wording.counted(stop - first, 'channel')} are dead or saturated"
                yield Finding(Reason.DEAD, self._place_m(first), self._place_m(stop - 1), since_s, detail)
            elif rank < MOST_MASKED_RUNS:
                yield Finding(Reason.MASKED, *self._span(first, stop), since_s)

    def _deaf_findings(self) -> Iterator[Finding]:
        for deaf in self.hearing.deaf_runs(is_accepted=False):
            detail = f"noise of up to {deaf.excess_db:.0f} dB over the fibre's quiet hides threats here"
            yield Finding(Reason.DEAF, *deaf.span, deaf.since_s, detail)
        for deaf in self.hearing.deaf_runs(is_accepted=True):
            yield Finding(Reason.NOISY, *deaf.span, deaf.since_s)

    def _other_findings(self) -> Iterator[Finding]:
        if self.freshness.is_stale:
            detail = "the same samples come again and again under new timestamps"
            since_s = round(self.now_s - (self.freshness.stale_ticks + 2) * TICK_S, 1)
            for first, stop in runs_of(self.freshness.stale_channels()):
                yield Finding(Reason.STALE, *self._span(first, stop), since_s, detail)
        if self.excused.channels.any():
            for first, stop in runs_of(self.excused.channels)[-MOST_MASKED_RUNS:]:
                yield Finding(Reason.ACCEPTED, *self._span(first, stop), self.now_s)

    def _place_m(self, channel: int) -> float:
        return round(float(self.layout.first_channel_m + channel * self.layout.spacing_m), 1)

    def _span(self, first: int, stop: int) -> Span:
        return span_of(self.layout, first, stop)


def span_of(layout: Layout, first: int = 0, stop: int | None = None) -> Span:
    """The fibre that some channels hear: half a spacing to either side."""
    edges = (first, layout.channels if stop is None else stop)
    from_m, to_m = (round(layout.first_channel_m + (edge - 0.5) * layout.spacing_m, 1) for edge in edges)
    return from_m, to_m


def _of_channels(probe: Probe, channels: np.ndarray) -> Probe:
    return replace(probe, step=probe.step[channels], swing=probe.swing[channels], likeness=probe.likeness[channels])


def _same_places(positions_m: np.ndarray, old_m: np.ndarray, old_spacing_m: float) -> np.ndarray:
    """For each position, the index of the old one that is there; -1 if there is none."""
    if not len(old_m):
        return np.full(len(positions_m), -1)
    nearest = np.searchsorted(old_m, positions_m - old_spacing_m / 2).clip(max=len(old_m) - 1)
    return np.where(np.abs(old_m[nearest] - positions_m) <= old_spacing_m / 2, nearest, -1)

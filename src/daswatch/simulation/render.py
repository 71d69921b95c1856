"""Sources, and the samples that they make on a fibre.

Each second of each source is cut into overlapping pieces that stand still. A piece's spectrum times the
ground's response is added to every channel in reach, and one inverse FFT per channel serves all sources.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit
from scipy import fft

from daswatch.simulation.ground import STEP_M, Ground

TOP_HZ = 2000.0  # nothing that is simulated is higher
MAX_VALUES = 2_000_000  # samples rendered at a time


@dataclass(frozen=True, eq=False)
class Source:
    """Something that shakes the ground `offset_m` from the cable, moving through `positions_m` at `times_s`.

    `sound(rate_hz)` makes its waveform from the first time to the last, the same on every call.
    """

    times_s: np.ndarray
    positions_m: np.ndarray
    offset_m: float
    ground: Ground
    sound: Callable[[float], np.ndarray]
    gain: float = 1.0

    def scaled(self, factor: float) -> Source:
        return replace(self, gain=self.gain * factor)

    @property
    def pieces_per_s(self) -> int:
        speed_m_s = np.abs(np.diff(self.positions_m) / np.maximum(np.diff(self.times_s), 1e-3)).max()
        return int(np.clip(np.ceil(speed_m_s / 3), 1, 6))


@njit(cache=True, fastmath=True)
def _spread(
    spectra: np.ndarray,
    frames: np.ndarray,
    places_m: np.ndarray,
    response: np.ndarray,
    positions_m: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add `spectra[piece]`, heard from `places_m[piece]`, to `out[frames[piece], channel]`.

    Complex arrays come as [..., (real, imaginary), frequency], which vectorises.
    """
    reach_m = (len(response) - 1) * STEP_M
    for piece in range(len(spectra)):
        spectrum = spectra[piece]
        place_m = places_m[piece]
        for channel in range(len(positions_m)):
            distance_m = abs(positions_m[channel] - place_m)
            if distance_m < reach_m:
                strain = response[int(distance_m / STEP_M + 0.5)]
                total = out[frames[piece], channel]
                a = spectrum[0]
                b = spectrum[1]
                c = strain[0]
                d = strain[1]
                real = total[0]
                imaginary = total[1]
                for k in range(len(c)):
                    real[k] += a[k] * c[k] - b[k] * d[k]
                    imaginary[k] += a[k] * d[k] + b[k] * c[k]


def _planar(values: np.ndarray) -> np.ndarray:
    return np.stack([values.real, values.imag], axis=-2)


def render(
    sources: Sequence[Source], positions_m: np.ndarray, rate_hz: float, count: int, first_s: int = 0
) -> Iterator[np.ndarray]:
    """`count` samples from `first_s` on, as consecutive float32 arrays of [channel, time]."""
    hop = round(rate_hz)
    size = fft.next_fast_len(2 * hop + hop // 2, real=True)
    lead = hop // 2
    frequencies_hz = fft.rfftfreq(size, 1 / rate_hz)
    frequencies_hz = frequencies_hz[frequencies_hz <= TOP_HZ]
    responses: dict[tuple[Ground, float], np.ndarray] = {}
    sounds: dict[Source, np.ndarray] = {}
    batch = int(np.clip(MAX_VALUES // (hop * len(positions_m)), 1, 120))
    # Frame n holds the pieces that start in hop n, and begins `lead` samples earlier to hold their precursors.
    origin = round(first_s * rate_hz)
    frame = origin // hop - 2
    last = (origin + count + lead) // hop + 1
    tail = np.zeros((len(positions_m), 2 * hop), np.float32)
    while frame < last:
        frames = min(batch, last - frame)
        planes = np.zeros((frames, len(positions_m), 2, len(frequencies_hz)), np.float32)
        begin_s = frame * hop / rate_hz
        end_s = (frame + frames) * hop / rate_hz
        for source in sources:
            if source.times_s[-1] < begin_s - 1 or source.times_s[0] > end_s + 1:
                sounds.pop(source, None)
                continue
            if source not in sounds:
                sounds[source] = (source.gain * source.sound(rate_hz)).astype(np.float32)
            key = (source.ground, source.offset_m)
            if key not in responses:
                responses[key] = _planar(source.ground.response(source.offset_m, frequencies_hz))
            pieces, where, places_m = _pieces(source, sounds[source], rate_hz, frame, frames, size, lead)
            _spread(_planar(fft.rfft(pieces)), where, places_m, responses[key], positions_m, planes)
        spectrum = np.zeros((frames, len(positions_m), size // 2 + 1), np.complex64)
        heard = spectrum[:, :, : len(frequencies_hz)]
        heard.real = planes[:, :, 0]
        heard.imag = planes[:, :, 1]
        waves = fft.irfft(spectrum, size, overwrite_x=True)
        out = np.zeros((len(positions_m), (frames + 2) * hop), np.float32)
        out[:, : 2 * hop] = tail
        for k, wave in enumerate(waves):
            out[:, k * hop : k * hop + size] += wave[:, : 3 * hop]
        tail = out[:, frames * hop :]
        begin = frame * hop - lead
        kept = out[:, : frames * hop][:, max(origin - begin, 0) : max(origin + count - begin, 0)]
        if kept.size:
            yield kept
        frame += frames


def _pieces(
    source: Source, sound: np.ndarray, rate_hz: float, frame: int, frames: int, size: int, lead: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The source's cross-faded pieces, [piece, time], with the frame and the position of each."""
    hop = round(rate_hz)
    per_frame = source.pieces_per_s
    fade = hop // 8
    edges = np.linspace(0, hop, per_frame + 1).round()[:, None]
    ramps = np.clip((np.arange(hop + fade) - edges + 0.5) / fade, 0, 1).astype(np.float32)
    first = round(source.times_s[0] * rate_hz)
    live = np.arange(max(frame, (first - fade) // hop), min(frame + frames, (first + len(sound)) // hop + 1))
    index = live[:, None] * hop + np.arange(hop + fade) - first
    cut = np.where((index >= 0) & (index < len(sound)), sound.take(index, mode="clip"), 0)
    pieces = np.zeros((len(live), per_frame, size), np.float32)
    pieces[:, :, lead : lead + hop + fade] = cut[:, None] * (ramps[:-1] - ramps[1:])
    middles_s = (live[:, None] * hop + (edges[:-1, 0] + edges[1:, 0] + fade) / 2).ravel() / rate_hz
    places_m = np.interp(middles_s, source.times_s, source.positions_m)
    return pieces.reshape(-1, size), np.repeat(live - frame, per_frame), places_m

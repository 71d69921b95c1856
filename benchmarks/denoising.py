"""Denoisers by SNR and RMSE from 5 dB, and the signal tools' speed beside their peers.

pip install modewise; python benchmarks/denoising.py
"""

import sys
import time

import numpy as np
from accuracy import SAMPLES
from scipy import signal as filters

from daswatch import signal
from daswatch.simulation import threats
from daswatch.simulation.shapes import band_noise

SEEDS = 20
VARIANTS = [(method, rule) for method, rules in signal.METHODS.items() for rule in rules or [None]]


def burst(rng):
    n = np.arange(1024)
    return np.exp(-0.5 * ((n - 512) / 100) ** 2) * np.sin(2 * np.pi * 0.0234 * n)


KINDS = {
    "Burst": burst,
    "Taps": lambda rng: threats.hammering(rng, 2500, 1000, 0),
    "Machine": lambda rng: threats.machinery(rng, 2500, 1000, 0),
    "Vehicle": lambda rng: band_noise(rng, 2500, 1000, 8, 30, 4) * np.hanning(2500),
}


def clips(part):
    """Each real clip's strongest channel, less its mean."""
    arrays = [np.load(path) for path in sorted((SAMPLES / "clips" / part).glob("*/*.npy"))]
    traces = np.array([array[:, array.std(axis=0).argmax()] for array in arrays])
    return np.repeat(traces - traces.mean(axis=1, keepdims=True), 4, axis=0)


def noisy(clean, rng, coloured):
    """The traces at 5 dB, and other noise of the same kind and length for reference."""
    noise = rng.standard_normal((2, *clean.shape))
    if coloured:  # 10 dB stronger at the bottom of the spectrum than at the top, and more
        noise = filters.lfilter([1], [1, -0.8], noise)
    noise *= np.linalg.norm(clean, axis=1, keepdims=True) / np.linalg.norm(noise[0], axis=1, keepdims=True) / 10**0.25
    return clean + noise[0], noise[1]


def snr_db(clean, estimate):
    return np.mean(10 * np.log10((clean**2).sum(axis=1) / ((clean - estimate) ** 2).sum(axis=1)))


def quality(first_seed=100, part="test", variants=VARIANTS):
    rng = np.random.default_rng(first_seed)
    sets = {name: np.array([make(rng) for _ in range(SEEDS)]) for name, make in KINDS.items()}
    if SAMPLES.is_dir():
        sets["Real clips"] = clips(part)
    for coloured in (False, True):
        print(f"\n{'Coloured' if coloured else 'White'} noise: SNR in dB without / with a noise reference")
        print("| Method | " + " | ".join(sets) + " | Burst RMSE |", "|---" + "|--:" * (len(sets) + 1) + "|", sep="\n")
        cases = [(clean, *noisy(clean, rng, coloured)) for clean in sets.values()]
        for method, rule in variants:
            cells = [
                " / ".join(
                    f"{snr_db(clean, signal.denoise(given, method, rule=rule, noise=quiet)):.1f}"
                    for quiet in (None, reference)
                )
                for clean, given, reference in cases
            ]
            rmse = np.sqrt(np.mean((cases[0][0] - signal.denoise(cases[0][1], method, rule=rule)) ** 2))
            print(f"| `{method}`{f', {rule}' if rule else ''} | {' | '.join(cells)} | {rmse:.3f} |")


def cpu_ms(job, traces):
    job()
    times = []
    for _ in range(5):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return 1000 * min(times) / traces


def speed():
    import modewise
    from pyts.approximation import PiecewiseAggregateApproximation
    from pyts.image import GramianAngularField, RecurrencePlot

    rng = np.random.default_rng(0)
    print("\n| CPU time a trace, ms | Traces x samples | daswatch | Peer | Times |\n|---|--:|--:|--:|--:|")
    for count, length in ((1, 2500), (64, 2500), (256, 256), (2, 100_000)):
        traces = np.array([threats.machinery(rng, length, 1000, 0) for _ in range(count)]) + rng.standard_normal(
            (count, length)
        )
        average = PiecewiseAggregateApproximation(None, 227, False)
        for name, ours, theirs in (
            *(
                (
                    f"`vmd`, {sweeps} sweeps; modewise",
                    lambda x=traces, n=sweeps: signal.vmd(x, tol=0, max_iter=n),
                    lambda x=traces, n=sweeps: modewise.vmd(
                        x, 1.0, num_modes=5, alpha=2000.0, init="linear", tau=0, tolerance=1e-300, max_iterations=n
                    ),
                )
                for sweeps in (50, 200)
            ),
            ("`gasf`; pyts", lambda x=traces: signal.gasf(x), lambda x=traces: GramianAngularField(227).transform(x)),
            (
                "`recurrence_plot`; pyts",
                lambda x=traces: signal.recurrence_plot(x),
                lambda x=traces, average=average: RecurrencePlot().transform(average.transform(x)),
            ),
        ):
            ours_ms, theirs_ms = cpu_ms(ours, count), cpu_ms(theirs, count)
            print(f"| {name} | {count} x {length:,} | {ours_ms:.3f} | {theirs_ms:.2f} | {theirs_ms / ours_ms:.1f} |")
    traces = rng.standard_normal((32, 2500)) + threats.machinery(rng, 2500, 1000, 0)
    print(
        {method: round(cpu_ms(lambda m=method: signal.denoise(traces, m), 32), 2) for method in signal.METHODS},
        "ms a trace",
    )


if __name__ == "__main__":
    if "--speed" not in sys.argv:
        quality()
    speed()

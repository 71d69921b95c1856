"""Denoisers by their gain in SNR from -5 to 60 dB, and the signal tools' speed beside their peers.

python benchmarks/denoising.py [quality] [speed]

The speed part needs `pip install modewise`. Thresholds were set on other seeds, on the clips of `train`, and on the
first half of the street's files.
"""

import sys
import time

import numpy as np
from accuracy import SAMPLES
from scipy.signal import lfilter

from daswatch import signal
from daswatch.simulation.shapes import band_noise
from daswatch.simulation.sounds import plant, tools

SEED = 100
TRACES = 15  # of each kind
RATE_HZ = 1000
LENGTH = 2500
SNRS_DB = (-5, 0, 5, 10, 20, 40, 60)
PAPER_SNR_DB = 5
VARIANTS = [(method, rule) for method, rules in signal.METHODS.items() for rule in rules or [None]]


def burst(rng):
    n = np.arange(1024)
    return np.exp(-0.5 * ((n - 512) / 100) ** 2) * np.sin(2 * np.pi * 0.0234 * n)


def machine(rng, length=LENGTH):
    return np.resize(plant.excavator(rng, length / RATE_HZ, RATE_HZ).wave, length)


SIMULATED = {
    "Burst": burst,
    "Taps": lambda rng: tools.hammering(rng, LENGTH / RATE_HZ, RATE_HZ).wave,
    "Machine": machine,
    "Vehicle": lambda rng: band_noise(rng, LENGTH, RATE_HZ, 8, 30, 4) * np.hanning(LENGTH),
}


def clean_traces(rng):
    """Traces of each kind, [trace, time], less their means. Real ones count as clean, with whatever noise they have."""
    kinds = {name: [make(rng) for _ in range(TRACES)] for name, make in SIMULATED.items()}
    if SAMPLES.is_dir():
        street = [np.load(path) for path in sorted((SAMPLES / "street").glob("*.npy"))[-2 * TRACES :: 2]]
        kinds["Street"] = [array[-LENGTH:, rng.integers(array.shape[1])] for array in street]
        clips = [np.load(path) for path in sorted((SAMPLES / "clips" / "test").glob("*/*.npy"))]
        kinds["Clips"] = [array[:, array.std(axis=0).argmax()] for array in clips]
    arrays = {name: np.array(traces, float) for name, traces in kinds.items()}
    return {name: array - array.mean(axis=1, keepdims=True) for name, array in arrays.items()}


def gains_db(clean, snr_db, method, rule, reference, coloured=False):
    """How far denoising raises each trace from `snr_db`. Every method meets the same noise."""
    noise = np.random.default_rng([SEED, snr_db - min(SNRS_DB)]).standard_normal((2, *clean.shape))
    if coloured:  # 19 dB stronger at the bottom of the spectrum than at the top
        noise = lfilter([1], [1, -0.8], noise)
    noise *= (np.linalg.norm(clean, axis=1) / np.linalg.norm(noise[0], axis=1) / 10 ** (snr_db / 20))[:, None]
    found = signal.denoise(clean + noise[0], method, rule=rule, noise=noise[1] if reference else None)
    return 20 * np.log10(np.linalg.norm(noise[0], axis=1) / np.linalg.norm(found - clean, axis=1))


def print_table(title, columns, rows):
    print(f"\n{title}\n\n| Method | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for (method, rule), cells in rows.items():
        print(f"| `{method}`{f', {rule}' if rule else ''} | {' | '.join(cells)} |")


def quality():
    kinds = clean_traces(np.random.default_rng(SEED))
    defaults = [(method, rule) for method, rule in VARIANTS if rule in (None, "power")]
    gains = {
        (variant, kind, snr_db, reference): gains_db(clean, snr_db, *variant, reference)
        for variant in VARIANTS
        for kind, clean in kinds.items()
        for snr_db in SNRS_DB
        for reference in ((False, True) if variant in defaults else (False,))
    }

    def cell(variant, names, snr_db):
        """The mean gain on the kinds in `names`: without a reference, and for a default rule with one too."""
        references = (False, True) if variant in defaults else (False,)
        means = [np.mean([gains[variant, name, snr_db, one] for name in names]) for one in references]
        return " / ".join(f"{mean:z.1f}" for mean in means)

    rows = {variant: [cell(variant, [kind], PAPER_SNR_DB) for kind in kinds] for variant in VARIANTS}
    print_table(f"Gain in dB from {PAPER_SNR_DB} dB, without / with a reference", list(kinds), rows)
    groups = {"Simulated": list(SIMULATED)} | {kind: [kind] for kind in kinds if kind not in SIMULATED}
    for title, names in groups.items():
        rows = {variant: [cell(variant, names, snr_db) for snr_db in SNRS_DB] for variant in VARIANTS}
        print_table(f"{title}: gain by the input's SNR", [f"{snr_db} dB" for snr_db in SNRS_DB], rows)

    def worst(variant, kind, reference):
        return min(gains[variant, kind, snr_db, reference].min() for snr_db in SNRS_DB)

    rows = {
        one: [f"{worst(one, kind, False):z.2f} / {worst(one, kind, True):z.2f}" for kind in kinds] for one in defaults
    }
    print_table("The least gain of any trace at any SNR", list(kinds), rows)

    def coloured(variant, clean):
        means = [
            gains_db(clean, PAPER_SNR_DB, *variant, reference, coloured=True).mean() for reference in (False, True)
        ]
        return " / ".join(f"{mean:z.1f}" for mean in means)

    rows = {variant: [coloured(variant, clean) for clean in kinds.values()] for variant in defaults}
    print_table(f"Coloured noise: gain from {PAPER_SNR_DB} dB", list(kinds), rows)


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
        traces = np.array([machine(rng, length) for _ in range(count)]) + rng.standard_normal((count, length))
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
    traces = rng.standard_normal((32, 2500)) + machine(rng)
    print(
        {method: round(cpu_ms(lambda m=method: signal.denoise(traces, m), 32), 2) for method in signal.METHODS},
        "ms a trace",
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["quality", "speed"]:
        {"quality": quality, "speed": speed}[part]()

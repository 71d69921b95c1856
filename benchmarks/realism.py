"""The simulator beside real blows and real walkers, by the same measures.

python benchmarks/realism.py
"""

from dataclasses import asdict

import numpy as np
from accuracy import SAMPLES, STREET, real_passes

import daswatch
from daswatch.simulation import trials
from daswatch.simulation.realism import fall_per_doubling_db, gait_of, simulated_blow


def spread(values):
    return "median {1:.2g}, nine in ten from {0:.2g} to {2:.2g}".format(*np.percentile(values, [5, 50, 95]))


def blows():
    for shots, nearest_m in (("shot_2*.npy", 2), ("shot_3*.npy", 10)):
        distances_m = nearest_m + 2.0 * np.arange(24)
        real = [fall_per_doubling_db(np.load(path), distances_m) for path in sorted((SAMPLES / "blows").glob(shots))]
        simulated = [fall_per_doubling_db(simulated_blow(seed, distances_m), distances_m) for seed in range(300)]
        print(f"dB a doubling, from {nearest_m} m: real {np.round(real, 1)}; simulated {spread(simulated)}")


def walkers():
    street = daswatch.read(SAMPLES / "street", **STREET)
    real = [asdict(gait_of(street, label)) for label in real_passes(SAMPLES)]
    simulated = []
    for seed in range(200):
        scene = trials.one_threat(seed, "crossing", (3, 15))
        simulated.append(asdict(gait_of(daswatch.read(list(scene.blocks())), scene.labels[0])))
    for name in real[0]:
        values = np.round([gait[name] for gait in real], 2)
        print(f"{name}: real {values}; simulated at 3 to 15 dB, {spread([gait[name] for gait in simulated])}")


if __name__ == "__main__":
    blows()
    walkers()

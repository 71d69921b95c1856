"""A model on simulated sites that it has not seen, and on the real street if it is there.

python benchmarks/accuracy.py [PART...] [--model DIR]
"""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import daswatch
from daswatch.simulation import trials
from daswatch.simulation.activities import ACTIVITIES
from daswatch.simulation.corpus import HELD_OUT, trial_scene
from daswatch.simulation.scene import add_threats
from daswatch.simulation.threats import plan_threats
from daswatch.training.scoring.event_scores import EventScores, describe, score_events
from daswatch.types import NAMED_THREATS, THREATS, VEHICLE

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import STREET, real_passes
from street_grids import scores_on_every_grid

SAMPLES = Path(os.environ.get("DASWATCH_SAMPLES", Path(__file__).parents[2] / "shared" / "data"))
FIRST_SEED = 700_000  # nothing was trained or tuned on seeds from here on
SITES = 40  # for each of the smaller questions


def detect(scene, model):
    detector = daswatch.Detector(model)
    return [event for block in scene.blocks() for event in detector.push(block)] + detector.flush()


def scores_on(scenes, model):
    scores = (score_events(detect(scene, model), scene.labels, THREATS, scene.km_hours) for scene in scenes)
    return sum(scores, EventScores())


def seeds(offset, count=SITES):
    return range(FIRST_SEED + offset, FIRST_SEED + offset + count)


def show(title, scores):
    print(title, *(f"  {name:<18}{text}" for name, text in describe(scores.summary())), sep="\n")
    for name in NAMED_THREATS:
        summary = scores.of(name).summary()
        print(f"  {name:<18}{summary['found']:.0%} found, {summary['named']:.0%} named")
    print(f"  nuisances by class: {dict(Counter(event.label for event in scores.nuisances))}", flush=True)


def plain(model):
    show("120 sites with traffic, threats of 10 to 25 dB", scores_on(map(trial_scene, seeds(0, 120)), model))


def faint(model):
    for strength_db in (3, 6):
        scenes = (trial_scene(seed, (strength_db, strength_db)) for seed in seeds(1000))
        show(f"{SITES} sites with traffic, threats of {strength_db} dB", scores_on(scenes, model))
        usual = ("walking", "digging", "hammering", "excavator")
        scenes = (trials.one_threat(seed, usual[seed % 4], (strength_db, strength_db)) for seed in seeds(2000, 120))
        show(f"120 bare sites, threats of {strength_db} dB", scores_on(scenes, model))


def activities(model):
    print("Each activity at 15 to 22 dB, four on each of ten sites with traffic")
    for k, name in enumerate(ACTIVITIES):
        scores = scores_on((trial_scene(seed, (15, 22), [name]) for seed in seeds(3000 + 10 * k, 10)), model)
        found = [outcome for outcome in scores.outcomes if outcome.found]
        names = dict(Counter(outcome.events[0].label for outcome in found).most_common())
        trained = " (never trained on)" if name in HELD_OUT else ""
        delay_s = scores.summary()["median_delay_s"] or np.nan
        print(f"  {name}{trained}: {len(found)} of {len(scores.outcomes)}, after {delay_s:.1f} s, {names}", flush=True)


def delays(model):
    """A threat that is missed counts as late."""
    for name, lasting_s in (("crossing", 4), ("digging", None), ("slow digging", None)):
        in_time = 0
        for seed in seeds(4000):
            scene = trials.one_threat(seed, name, (20, 20) if name == "crossing" else (15, 22), lasting_s)
            (staged,) = scene.staged
            due_s = {"crossing": 5, "digging": 15, "slow digging": staged.blows_s[:5][-1] - trials.START_S}[name]
            (outcome,) = scores_on([scene], model).outcomes
            in_time += outcome.found and outcome.delay_s <= due_s
        limit = {"crossing": "of 4 s at 20 dB, within 5 s", "digging": "within 15 s"}.get(name, "by its fifth strike")
        print(f"{name} {limit}: {in_time} of {SITES}", flush=True)


def harmless(model):
    for name, make in trials.HARMLESS.items():
        alarms = [[one.label for one in detect(make(seed), model) if one.label in THREATS] for seed in seeds(5000)]
        classes = dict(Counter(label for labels in alarms for label in labels))
        print(f"A {name} alarms on {sum(map(bool, alarms))} of {SITES} sites: {classes}", flush=True)
    counts = Counter(
        sum(event.label == VEHICLE for event in detect(trials.one_vehicle(seed), model)) for seed in seeds(6000)
    )
    print(f"Events for one vehicle, and on how many sites: {dict(sorted(counts.items()))}", flush=True)


def long_machinery(model):
    whole = 0
    for seed in seeds(20_000, 30):
        events = [
            event
            for event in detect(trials.long_machinery(seed), model)
            if event.label in THREATS and abs(event.position_m - trials.MIDDLE_M) < 30
        ]
        whole += [event.label for event in events] == ["machinery"] and events[0].duration_s > 0.9 * 720
    print(f"Twelve minutes of machinery is one event over nine tenths of that time on {whole} of 30 sites", flush=True)


def show_passes(events):
    scores = score_events(events, real_passes(SAMPLES), THREATS, 0)
    print(f"  {dict(Counter(event.label for event in events))}")
    print(f"  real passes named footsteps: {[outcome.named for outcome in scores.outcomes]}")
    for event in scores.nuisances:
        print(f"  also {event.label} at {event.position_m:.0f} m, {event.start:%H:%M:%S} for {event.duration_s:.0f} s")


def street(model):
    if not SAMPLES.is_dir():
        return
    print("The real street")
    show_passes(daswatch.detect(SAMPLES / "street", model, **STREET))
    shifted = scores_on_every_grid(SAMPLES, model)
    named = sum(outcome.named for outcome in shifted.outcomes)
    print(f"  on eight grids: {named} of {len(shifted.outcomes)} passes, and {len(shifted.nuisances)} false events")
    block = daswatch.read(SAMPLES / "street", rate_hz=625, spacing_m=5.1065)
    outcomes = []
    for seed in range(200, 212):
        staged = plan_threats(np.random.default_rng(seed), block.layout, 600, 8, (16, 16), (30, 45))
        labels = [threat.as_label(block.start, 600) for threat in staged]
        outcomes += score_events(daswatch.detect(add_threats(block, staged, seed), model), labels, THREATS, 0).outcomes
    show("Simulated threats added to it, 16 dB over its median level", EventScores(outcomes))


PARTS = {part.__name__: part for part in (plain, faint, activities, delays, harmless, long_machinery, street)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--model", type=Path, help="by default the bundled one")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](daswatch.load_model(arguments.model))

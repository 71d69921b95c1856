"""Errors with and without the second opinion, on simulated sites that neither stage was trained or tuned on.

python benchmarks/second_opinion.py [SITES [MODEL]]
"""

import sys
from collections import Counter

from accuracy import FIRST_SEED

import daswatch
from daswatch.simulation.corpus import trial_scene
from daswatch.training.scoring.event_scores import EventScores, describe, score_events
from daswatch.types import THREATS


def beside(event, scene):
    """The likeliest cause of a nuisance."""
    place_m = (event.position_m + event.end_position_m) / 2
    at_the_time = [label for label in scene.labels if label.start < event.end and label.end > event.start]
    if any(from_m - 15 < place_m < to_m + 15 for from_m, to_m in scene.site.unstable_m):
        return "a splice that crackles"
    if any(hum.switched and abs(hum.place_m - place_m) < 35 for hum in scene.site.hums):
        return "a motor that switches"
    if any(one.label in THREATS and abs(one.position_m - place_m) < 70 for one in at_the_time):
        return "a threat nearby"
    return "traffic, knocks or weather"


def main(sites=600, folder=None):
    model = daswatch.load_model(folder)
    scores = {False: EventScores(), True: EventScores()}
    causes = {False: Counter(), True: Counter()}
    for seed in range(FIRST_SEED, FIRST_SEED + int(sites)):
        scene = trial_scene(seed)
        blocks = list(scene.blocks())
        for on in scores:
            detector = daswatch.Detector(model.with_second_opinion(on))
            events = [event for block in blocks for event in detector.push(block)] + detector.flush()
            scored = score_events(events, scene.labels, THREATS, scene.km_hours)
            scores[on] += scored
            causes[on].update(beside(event, scene) for event in scored.nuisances)
    for on, own in scores.items():
        lines = [f"{name.lower()} {text}" for name, text in describe(own.summary())]
        wrong = sum(outcome.found and not outcome.named for outcome in own.outcomes)
        print(f"{'With' if on else 'Without'}: {own.found} found, {wrong} wrongly named; {'; '.join(lines)}")
        print(f"  found by class: { {name: own.of(name).found for name in THREATS} }; nuisances: {dict(causes[on])}")


if __name__ == "__main__":
    main(*sys.argv[1:])

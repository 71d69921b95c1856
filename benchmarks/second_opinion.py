"""Errors with and without the second opinion, on simulated sites that neither stage was trained or tuned on.

python benchmarks/second_opinion.py [SITES]
"""

import sys

import daswatch
from daswatch.simulation.corpus import trial_scene
from daswatch.training.event_scores import EventScores, describe, score_events
from daswatch.types import THREATS

FIRST_SEED = 700_000


def main(sites):
    model, scores = daswatch.load_model(), {False: EventScores(), True: EventScores()}
    for seed in range(FIRST_SEED, FIRST_SEED + sites):
        scene = trial_scene(seed)
        blocks, km_hours = list(scene.blocks()), scene.layout.length_m * scene.duration_s / 3.6e6
        for on in scores:
            detector = daswatch.Detector(model.with_second_opinion(on))
            events = [event for block in blocks for event in detector.push(block)] + detector.flush()
            scores[on] += score_events(events, scene.labels, THREATS, km_hours)
    for on, own in scores.items():
        lines = [f"{name.lower()} {text}" for name, text in describe(own.summary())]
        wrong = sum(outcome.found and not outcome.named for outcome in own.outcomes)
        print(f"{'With' if on else 'Without'}: wrongly named {wrong}; {'; '.join(lines)}")
    pairs = list(zip(scores[False].outcomes, scores[True].outcomes, strict=True))
    print(f"It mends {sum(b.named > a.named for a, b in pairs)} and spoils {sum(b.named < a.named for a, b in pairs)}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 600)

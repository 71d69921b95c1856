"""The bundled model on simulated sites that it has not seen, and on the real street if it is there.

python benchmarks/accuracy.py
"""

import os
from collections import Counter
from pathlib import Path

import numpy as np

import daswatch
from daswatch.simulation.corpus import trial_scene
from daswatch.simulation.scene import Scene, Threat, add_threats, plan_threats
from daswatch.simulation.site import Site
from daswatch.training.event_scores import EventScores, describe, score_events
from daswatch.types import THREATS, Layout

SAMPLES = Path(os.environ.get("DASWATCH_SAMPLES", Path(__file__).parents[2] / "shared" / "data"))


def detect(scene):
    detector = daswatch.Detector()
    return [event for block in scene.blocks() for event in detector.push(block)] + detector.flush()


def show(title, scores):
    print(title, *(f"  {name:<18}{text}" for name, text in describe(scores.summary())), sep="\n")
    for name in THREATS:
        summary = scores.of(name).summary()
        print(
            f"  {name:<18}{summary['found']:.0%} found, {summary['named']:.0%} named, {summary['nuisances']} nuisance"
        )


def unseen_sites():
    scores = EventScores()
    for seed in range(700_000, 700_120):
        scene = trial_scene(seed)
        scores += score_events(
            detect(scene), scene.labels, THREATS, scene.layout.length_m / 1000 * scene.duration_s / 3600
        )
    show("120 simulated sites, threats of 10 to 25 dB, traffic passing", scores)


def long_machinery():
    whole = 0
    for seed in range(720_000, 720_016):
        threat = Threat("machinery", -5, 725, 200, np.random.default_rng(seed).uniform(10, 25))
        events = detect(Scene(Site.draw(seed, Layout(200, 6, 70), headway_s=40), seed, 720, [threat]))
        events = [event for event in events if event.label in THREATS and abs(event.position_m - 200) < 30]
        whole += [event.label for event in events] == ["machinery"] and events[0].duration_s > 648
    print(
        "Twelve minutes of machinery from the first sample, 10 to 25 dB: "
        f"one event over nine tenths of it on {whole} of 16 sites"
    )


def street():
    events = daswatch.detect(SAMPLES / "street", rate_hz=625, spacing_m=5.1065, name_time="%H%M%S")
    walking_s = sum(event.duration_s for event in events if event.label == "footsteps")
    print(f"The real street: {dict(Counter(event.label for event in events))}; footsteps for {walking_s:.0f} of 600 s")
    block, scores = daswatch.read(SAMPLES / "street", rate_hz=625, spacing_m=5.1065), EventScores()
    for seed in range(200, 212):
        staged = plan_threats(np.random.default_rng(seed), block.layout, 600, 8, (16, 16), (30, 45))
        labels = [threat.as_label(block.start, 600) for threat in staged]
        scores += score_events(daswatch.detect(add_threats(block, staged, seed)), labels, THREATS, 0)
    show("Simulated threats added to it, 16 dB over its median level", scores)


if __name__ == "__main__":
    unseen_sites()
    long_machinery()
    if SAMPLES.is_dir():
        street()

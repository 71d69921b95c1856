"""The real street, laid on the detector's grid in eight ways.

Its passes and its false events are faint, so any one count of them depends on where the cells and the steps fall.
"""

from dataclasses import replace
from datetime import timedelta
from itertools import product

from helpers import STREET, real_passes

import daswatch
from daswatch.training.scoring.event_scores import EventScores, score_events
from daswatch.types import THREATS

SHIFTS = ((0, 0), (0.11, 1.6), (0.23, 3.2), (0.31, 4.8))  # seconds and metres, across one step of 0.4 s by 6.4 m


def scores_on_every_grid(samples, model=None):
    """Each shift is tried from both ends of the fibre."""
    blocks = list(daswatch.read_blocks(samples / "street", **STREET))
    length_m = blocks[0].layout.last_channel_m
    scores = EventScores()
    for is_reversed, (shift_s, shift_m) in product((False, True), SHIFTS):
        detector = daswatch.Detector(model)
        events = []
        for block in blocks:
            moved = replace(
                block,
                samples=block.samples[:, ::-1] if is_reversed else block.samples,
                start=block.start + timedelta(seconds=shift_s),
                first_channel_m=shift_m,
            )
            events += detector.push(moved)
        passes = []
        for label in real_passes(samples):
            position_m = shift_m + (length_m - label.position_m if is_reversed else label.position_m)
            passes.append(replace(label, position_m=position_m, end_position_m=position_m))
        scores += score_events(events + detector.flush(), passes, THREATS, 0)
    return scores

"""Finding the recordings that share samples, so that none is tested on what was learnt from another."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from daswatch.datasets.clips import Clip


def group_copies(fingerprints: Sequence[Collection[str]]) -> np.ndarray:
    """Give the number of each recording's group, [recording], from each recording's fingerprints.

    Recordings that share a fingerprint are in one group, as are those that a third recording links. The groups are
    numbered from 0 in order of their first recordings.
    """
    groups = DisjointSet(range(len(fingerprints)))
    first_holders: dict[str, int] = {}
    for recording, own in enumerate(fingerprints):
        for fingerprint in own:
            groups.merge(first_holders.setdefault(fingerprint, recording), recording)
    numbers = np.empty(len(fingerprints), int)
    for number, members in enumerate(sorted(groups.subsets(), key=min)):
        numbers[list(members)] = number
    return numbers


def recording_groups(clips: Sequence[Clip]) -> np.ndarray:
    """Give the number of each clip's recording, [clip]. Recordings that share a copy of a clip count as one."""
    names, recordings = np.unique([clip.recording for clip in clips], return_inverse=True)
    fingerprints: list[set[str]] = [set() for _ in names]
    for clip, recording in zip(clips, recordings, strict=True):
        fingerprints[recording].add(clip.fingerprint)
    return group_copies(fingerprints)[recordings]

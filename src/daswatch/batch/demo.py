"""A scene with all five classes, detected and scored."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from daswatch.batch.detect import DetectionRun
from daswatch.batch.simulate import write_scene
from daswatch.datasets.tables import write_table
from daswatch.detection.results import Detections
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import open_recordings
from daswatch.models.model import load_model
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.training.scoring.event_scores import EventScores, score_events
from daswatch.types import Layout, Progress, no_progress

SEED = 1_000_001  # beyond the seeds that the bundled model was trained on
THREATS = (
    Threat("footsteps", 15, 80, 120, 16, speed_m_s=1.4),
    Threat("digging", 45, 125, 380, 15),
    Threat("hammering", 85, 130, 560, 17),
    Threat("machinery", 25, 110, 770, 20),
)


@dataclass(frozen=True)
class Demo:
    found: Detections
    scores: EventScores
    report: Path


def demo(out: Path, progress: Progress = no_progress) -> Demo:
    """Leaves the recording with its labels, `events.csv` and `report.html` in `out`."""
    scene = Scene(Site.draw(SEED, Layout(500, 3.2, 280), headway_s=22), SEED, 140, THREATS, weather=False)
    labels = write_scene(scene, out / "recording", progress)
    read_report = ReadReport()
    model = load_model()
    run = DetectionRun(open_recordings(out / "recording", ReadOptions(), read_report), read_report, model, draw=True)
    found = run.examine(progress)
    write_table(out / "events.csv", found)
    run.write_report(out / "report.html", found, "A simulated pipeline beside a road", labels)
    return Demo(found, score_events(found, labels, model.threats, found.coverage.km_hours), out / "report.html")

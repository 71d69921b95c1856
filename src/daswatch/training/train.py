"""`daswatch.train`: recordings and a label table in, a model folder out."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from daswatch import wording
from daswatch.errors import DaswatchWarning
from daswatch.files import PathLike
from daswatch.io.pieces import Source
from daswatch.io.read_options import ReadOptions
from daswatch.models.dense import DenseSSLAE
from daswatch.models.devices import choose_device
from daswatch.models.folder import check_model_folder
from daswatch.models.model import Advice, Model
from daswatch.simulation.corpus import varied_scene
from daswatch.training.calibration import calibrate
from daswatch.training.data.crossings import lay_crossings
from daswatch.training.data.examples import Example
from daswatch.training.data.mixer import TrainingData
from daswatch.training.data.site_data import LabelSource, SiteData
from daswatch.training.data.split import split
from daswatch.training.fitting.first_stage import fit
from daswatch.training.fitting.loop import History
from daswatch.training.fitting.recipe import Recipe
from daswatch.training.fitting.second_stage import candidates, does_no_harm, fit_second
from daswatch.training.fitting.weight_averaging import average_weights
from daswatch.training.options import Options
from daswatch.training.preparation import (
    REPLAY_SEEDS,
    check_background_row,
    check_negatives,
    needs_background,
    simulated_examples,
    training_data,
)
from daswatch.training.scoring.event_scores import EventScores
from daswatch.training.scoring.first_stage import EVIDENCE_LADDER, assess
from daswatch.training.starting_point import classes_for, starting_model
from daswatch.training.workspace import workspace
from daswatch.types import Progress, no_progress


class Job:
    """The steps of training, which `tune` also takes."""

    def __init__(self, source: Source, labels: LabelSource, out: PathLike, keywords: dict[str, Any]) -> None:
        own = {field.name for field in fields(Options)}
        self.options = Options(**{name: value for name, value in keywords.items() if name in own})
        self.out = Path(out)
        self.device = choose_device(self.options.device)
        check_model_folder(self.out)
        self.base = self.options.load_base()
        read_options = ReadOptions.of({name: value for name, value in keywords.items() if name not in own})
        self.site = SiteData.open(source, labels, read_options, with_named_files=True)
        self.classes = classes_for(self.site.all_labels, self.base, self.options.harmless)
        model = self.new_model()
        self.recipe = self.options.recipe_for(model, pretrained=self.base is not None)
        self.needs_background = needs_background(model, self.recipe, pretrained=self.base is not None)
        if self.needs_background:
            check_background_row(self.site.all_labels)
        self.recordings = self.site.describe()

    def new_model(self) -> Model:
        return starting_model(self.classes, self.base, self.options.preset, self.options.bands, self.options.seed)

    def identity(self) -> list[Any]:
        return [self.new_model().hash, self.recipe, self.options.seed, self.recordings, self.site.all_labels]

    def prepare(self, folder: Path, progress: Progress) -> TrainingData:
        model = self.new_model()
        examples = self.site.examples(model, folder, progress, to_learn=True)
        site, validation = split(examples, self.site.copy_groups())
        if self.needs_background:
            check_negatives(model, site)
        simulated = simulated_examples(model, self.recipe.simulated_scenes, folder, progress)
        return training_data(model, site, validation, simulated, pretrained=self.base is not None)

    def finish(self, data: TrainingData, recipe: Recipe, folder: Path, progress: Progress, **notes: Any) -> Model:
        """Fit, blend, calibrate and save."""
        model = self.new_model()
        history = fit(model, data, recipe, self.options.seed, self.device, folder, partial(progress, "Training"))
        if self.base:
            notes["blend"] = average_weights(model, self.base, data.site)
        ladder = sorted({*EVIDENCE_LADDER, self.options.evidence or EVIDENCE_LADDER[0]})
        assessment = assess(model, data.validation, ladder, partial(progress, "Calibrating"))
        crossings = lay_crossings(model, data.validation or data.site, folder)
        clear, faint = (assess(model, trials, ladder).curve for trials in (crossings.clear, crossings.faint))
        calibration = calibrate(assessment.curve, clear, faint, self.options.nuisance_per_km_day, self.options.evidence)
        scores: dict[str, Any] = {
            "on": f"{wording.duration(sum(one.duration_s for one in data.validation))} held out for validation",
            "events": assessment.curve[calibration.evidence].summary(),
            "windows": {name: value for name, value in assessment.windows.summary().items() if name != "by_class"},
            "calibration": asdict(calibration),
        }
        if self.base:
            found = {"labelled": assessment.curve[calibration.evidence], "crossings": clear[calibration.evidence]}
            trials = {"labelled": data.validation, "crossings": crossings.clear}
            scores["warnings"] = list(_losses(self.base, model, trials, found))
        thresholds = replace(model.threat_thresholds, evidence=calibration.evidence)
        model = replace(
            model, threat_thresholds=thresholds, trained_on=self._provenance(recipe, history) | notes, scores=scores
        )
        model = self._with_second_stage(model, data, recipe, folder, partial(progress, "Training the second stage"))
        model.save(self.out)
        return model

    def _with_second_stage(
        self, model: Model, data: TrainingData, recipe: Recipe, folder: Path, progress: Callable[[float], None]
    ) -> Model:
        """It is heeded only if it was before, still has the same classes, and costs none of the site's labels."""
        if not model.threats or not isinstance(model.network, DenseSSLAE):
            return replace(model, second=None, advice=Advice())
        kept = [label for example in data.site for label in example.labels]
        clips = []
        for recording, labels in self.site.labels.items():
            if labels:
                own = [label for label in kept if label.file in {one.file for one in labels}]
                clips += candidates(model, recording.blocks(), own)
        for k in range(recipe.simulated_scenes // 4):
            scene = varied_scene(REPLAY_SEEDS + k)
            clips += candidates(model, scene.blocks(), [scene.background, *scene.labels])
        second = fit_second(
            model,
            clips,
            recipe.second_schedule(model.second is not None),
            self.options.seed,
            self.device,
            folder / "second.safetensors",
            progress,
        )
        on = bool(model.advice.on and second and model.second and second.classes == model.second.classes)
        model = replace(model, second=second)
        return model.with_second_opinion(on and does_no_harm(model, data.site))

    def _provenance(self, recipe: Recipe, history: History) -> dict[str, Any]:
        total_s = sum(recording.duration_s for recording in self.site.labels)
        origin = f"starting from model {self.base.hash}" if self.base else "from scratch"
        simulated = ", with simulated scenes mixed in" if recipe.simulated_scenes else ""
        return {
            "summary": f"Trained on {wording.duration(total_s)} of a site's recordings, {origin}{simulated}.",
            "labels": dict(Counter(label.label for label in self.site.all_labels)),
            "recipe": asdict(recipe),
            "seed": self.options.seed,
            "history": asdict(history),
            "recordings": (self.base.trained_on.get("recordings", []) if self.base else []) + self.recordings,
        }

    def train(self, progress: Progress) -> Model:
        with workspace(self.out, self.identity()) as folder:
            return self.finish(self.prepare(folder, progress), self.recipe, folder, progress)

    def warn(self, model: Model) -> None:
        """Tell the caller of `train` or `tune` of files that were skipped, and of what the model has lost."""
        self.site.read_report.warn()
        for warning in model.scores.get("warnings", ()):
            warnings.warn(warning, DaswatchWarning, stacklevel=3)


def _losses(
    base: Model, model: Model, trials: Mapping[str, Sequence[Example]], found: Mapping[str, EventScores]
) -> Iterator[str]:
    """A warning for each kind of trial of which the first stage finds fewer than it did before training."""
    if base.features != model.features:  # it cannot read the new levels
        return
    for kind, what in (("labelled", "held-out threats"), ("crossings", "simulated crossings")):
        before = assess(base, trials[kind], (), classes=len(model.taught)).events
        if found[kind].found < before.found:
            yield (
                f"this model finds {found[kind].found} of {len(found[kind].outcomes)} {what}, and the one that it "
                f"began from finds {before.found}; evaluate both on another day before you switch"
            )


def train(
    source: Source, labels: LabelSource, out: PathLike, *, progress: Progress = no_progress, **options: Any
) -> Model:
    """Learn a site, write the model folder `out`, and return the model.

    `labels` is a table, or a list of `Label`s. `options` are the fields of `Options` and of `ReadOptions`.
    Called again after an interruption, it resumes.
    """
    job = Job(source, labels, out, options)
    model = job.train(progress)
    job.warn(model)
    return model

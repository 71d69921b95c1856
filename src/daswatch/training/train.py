"""`daswatch.train`: recordings and a label table in, a model folder out."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from daswatch import wording
from daswatch.errors import DaswatchWarning, UsageError
from daswatch.features.filters import HEADROOM
from daswatch.files import PathLike
from daswatch.io.hints import Hints
from daswatch.io.pieces import Source
from daswatch.models.dense import DenseSSLAE
from daswatch.models.devices import choose_device
from daswatch.models.folder import check_model_folder
from daswatch.models.model import Advice, Model, load_model
from daswatch.simulation.corpus import varied_scene
from daswatch.training.assess import EVIDENCE_LADDER, assess
from daswatch.training.blending import blend
from daswatch.training.calibration import calibrate
from daswatch.training.crossings import lay_crossings
from daswatch.training.event_scores import EventScores
from daswatch.training.examples import Example, is_stored, store_scene, stored_scene
from daswatch.training.fit import fit
from daswatch.training.loop import History
from daswatch.training.mixer import TrainingData
from daswatch.training.recipe import Recipe
from daswatch.training.second_stage import candidates, does_no_harm, fit_second
from daswatch.training.site_data import SiteData
from daswatch.training.split import split
from daswatch.training.starting_point import PRESETS, Bands, classes_for, starting_model
from daswatch.training.suspects import suspects
from daswatch.training.workspace import workspace
from daswatch.types import Progress, no_progress

SCRATCH = "scratch"
REPLAY_SEEDS = 2_000_000  # the first of them


@dataclass(frozen=True)
class Options:
    """What `train` and `tune` can be told. None leaves a choice to the recipe."""

    method: str = "sslae"
    start_from: Model | PathLike | None = None  # a model, or "scratch"; by default the bundled model
    preset: str = "default"
    recipe: str = "default"
    bands: Bands | None = None
    harmless: Collection[str] = ()
    nuisance_per_km_day: float | None = None  # a rate to reach, even if that misses intruders
    evidence: float | None = None  # instead of calibrating
    steps: int | None = None
    learning_rate: float | None = None
    alpha: float | None = None
    simulated_scenes: int | None = None
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.preset not in PRESETS or self.recipe not in ("default", "paper"):
            raise UsageError(f"--preset must be one of {', '.join(PRESETS)}, and --recipe default or paper")
        if self.preset != "default" and self.start_from not in (None, SCRATCH):
            raise UsageError("--preset makes a new network, so it cannot start --from a model")
        if self.seed < 0 or any(one is not None and not one > 0 for one in (self.nuisance_per_km_day, self.evidence)):
            raise UsageError("--nuisance and --evidence must be above 0, and --seed 0 or more")


class Job:
    """The steps of training, which `tune` also takes."""

    def __init__(self, source: Source, labels: PathLike, out: PathLike, keywords: dict[str, Any]) -> None:
        own = {field.name for field in fields(Options)}
        self.options = options = Options(**{name: value for name, value in keywords.items() if name in own})
        self.out, self.device = Path(out), choose_device(options.device)
        check_model_folder(self.out)
        from_scratch = options.start_from == SCRATCH or options.preset != "default"
        self.base = None if from_scratch else load_model(options.start_from)
        hints = Hints.of({name: value for name, value in keywords.items() if name not in own})
        self.site = SiteData.open(source, labels, hints, with_named_files=True)
        self.classes = classes_for(self.site.all_labels, self.base, options.harmless)
        dense = isinstance(self.new_model().network, DenseSSLAE)
        recipe = Recipe.paper(dense) if options.recipe == "paper" else Recipe.default(dense, self.base is not None)

        def given(*names: str) -> dict[str, Any]:
            return {name: getattr(options, name) for name in names if getattr(options, name) is not None}

        schedule = replace(recipe.schedule, **given("steps", "learning_rate"))
        self.recipe = replace(recipe, schedule=schedule, **given("method", "alpha", "simulated_scenes"))
        self.recordings = self.site.describe()

    def new_model(self) -> Model:
        return starting_model(self.classes, self.base, self.options.preset, self.options.bands, self.options.seed)

    def identity(self) -> list[Any]:
        return [self.new_model().hash, self.recipe, self.options.seed, self.recordings, self.site.all_labels]

    def prepare(self, folder: Path, progress: Progress) -> TrainingData:
        model, simulated = self.new_model(), []
        site, validation = split(self.site.examples(model, folder, progress, to_learn=True))
        rate_hz = math.ceil(HEADROOM * max(high for _, high in model.features.bands_hz))
        for k in range(self.recipe.simulated_scenes):
            if not is_stored(path := folder / f"scene-{k}"):
                store_scene(varied_scene(REPLAY_SEEDS + k, rate_hz), model.features, path)
            simulated.append(stored_scene(path, model, folder))
            progress("Simulating threats", (k + 1) / self.recipe.simulated_scenes)
        if not self.base:
            return TrainingData(site, validation, simulated)
        return TrainingData(site, validation, simulated, suspects(model, site), teacher=model)

    def finish(self, data: TrainingData, recipe: Recipe, folder: Path, progress: Progress, **notes: Any) -> Model:
        """Fit, blend, calibrate and save."""
        model = self.new_model()
        history = fit(model, data, recipe, self.options.seed, self.device, folder, partial(progress, "Training"))
        if self.base:
            notes["blend"] = blend(model, self.base, data.site)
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
        kept, clips = [label for example in data.site for label in example.labels], []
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
        self.site.journal.warn()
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
    source: Source, labels: PathLike, out: PathLike, *, progress: Progress = no_progress, **options: Any
) -> Model:
    """Learn a site, write the model folder `out`, and return the model.

    `options` are the fields of `Options` and of `Hints`. Called again after an interruption, it resumes.
    """
    job = Job(source, labels, out, options)
    model = job.train(progress)
    job.warn(model)
    return model

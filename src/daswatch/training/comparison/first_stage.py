"""Comparing first stages on a site's recordings. All are taught from the same windows, and tested on the same."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import batched, compress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from daswatch.errors import InputError, UsageError
from daswatch.features.grid import FeatureSpec
from daswatch.models.devices import choose_device
from daswatch.models.model import BUNDLED, Model
from daswatch.training.comparison.runs import Fold, Outcome, curve_of, digest
from daswatch.training.comparison.variants import Variant
from daswatch.training.data.examples import Example
from daswatch.training.data.lessons import site_lessons
from daswatch.training.data.mixer import TrainingData
from daswatch.training.data.site_data import SiteData, seen_by
from daswatch.training.data.split import split
from daswatch.training.data.windows import Windows
from daswatch.training.fitting.first_stage import WINDOWS_AT_ONCE, fit
from daswatch.training.fitting.objective import psnr_db_of
from daswatch.training.fitting.recipe import METHODS, Recipe
from daswatch.training.options import SCRATCH, Options
from daswatch.training.preparation import check_background_row, check_negatives, simulated_examples, training_data
from daswatch.training.starting_point import classes_for, starting_model
from daswatch.types import BACKGROUND, Label, Progress

# The thresholds of events play no part in a score by window, and the rest hold for the whole comparison.
NOT_VARIED = {"nuisance_per_km_day", "evidence", "harmless", "seed"}
RECONSTRUCTED = 4  # of each batch of test windows; they are enough for the spread of PSNR, and cost little


@dataclass(frozen=True)
class Plan:
    """A variant with nothing left to choose."""

    options: Options
    base: Model | None
    model: Model  # as it starts; each run trains a copy of its own
    recipe: Recipe


class FirstStageStudy:
    """Of the labelled classes it learns those in `only`, or all. The others count as background."""

    item = "window"
    advice = (
        "files of one layout that follow one another within five minutes are one recording, "
        "and so are copies of the same samples"
    )

    def __init__(self, site: SiteData, only: Collection[str], harmless: Collection[str], progress: Progress) -> None:
        self.settings: Collection[str] = {field.name for field in fields(Options)} - NOT_VARIED
        self.usual: Mapping[str, Sequence[str]] = {"method": METHODS}
        self.site = site
        self.copy_groups = site.copy_groups()
        self.harmless = harmless
        self.progress = progress
        listed = {label.label for label in site.all_labels} - {BACKGROUND}
        self.learnt = {name.lower() for name in only} or listed
        if strangers := sorted(self.learnt - listed):
            raise UsageError(f"--only {strangers[0]}: there is no such class; there are {', '.join(sorted(listed))}")
        self.labels = self._renamed(site.all_labels)
        check_background_row(site.all_labels)
        # It is never trained. The windows are chosen on its grid, so that they do not depend on any variant.
        self.reference = starting_model(classes_for(self.labels, None, harmless), None, "default", None, 0)
        self.classes = (*self.reference.names, BACKGROUND)
        self.folder = Path()  # for levels and targets; `work_in` sets it
        self._levels: dict[FeatureSpec, list[Example]] = {}
        self._examples: dict[str, list[Example]] = {}
        self._plans: dict[str, Plan] = {}

    def identity(self) -> object:
        labels = [[replace(label, file="") for label in own] for own in self.site.labels.values()]
        return [self.site.describe(), labels, self.reference.classes, list(self.copy_groups.values())]

    def work_in(self, folder: Path) -> None:
        self.folder = folder

    def counts(self) -> np.ndarray:
        windows = self._test_windows
        counts = np.zeros((self._recordings.max() + 1, len(self.classes)), int)
        np.add.at(counts, (self._recordings[windows.spots["example"]], self._truth(windows)), 1)
        return counts

    def inapplicable(self, options: Mapping[str, Any]) -> Collection[str]:
        names = set()
        if options.get("recipe") != "paper":
            names |= {"plateau_factor", "patience"}
        elif options.get("simulated_scenes"):
            names.add("simulated_scenes")
        if options.get("preset", "default") != "default" and options.get("start_from") != SCRATCH:
            names.add("start_from")
        return names

    def describe(self, variant: Variant) -> object:
        plan = self._plan(variant)
        recipe = plan.recipe if plan.recipe.method == "sslae" else replace(plan.recipe, alpha=1)  # it goes unused
        return [plan.model.settings(), plan.base and plan.base.hash, recipe]

    def run(self, variant: Variant, fold: Fold, scratch: Path, progress: Callable[[float], None]) -> Outcome:
        plan = self._plan(variant)
        model = starting_model(plan.model.classes, plan.base, plan.options.preset, plan.options.bands, fold.seed)
        data = self._training_data(plan, variant.share, fold, scratch)
        history = fit(model, data, plan.recipe, fold.seed, choose_device(plan.options.device), scratch, progress)
        windows = self._test_windows
        recordings = self._recordings[windows.spots["example"]]
        is_tested = np.isin(recordings, fold.tested)
        windows = replace(windows, spots=windows.spots[is_tested])
        scores, psnr_db = self._judge(model, windows, plan.recipe.reconstructs)
        # As in `evaluate`, a threat that scores over a half comes before any harmless class.
        is_threat = np.array([*(kind.threat for kind in self.reference.classes), False])
        return Outcome(
            recordings=recordings[is_tested],
            truth=self._truth(windows),
            said=(scores + is_threat * (scores >= 0.5)).argmax(axis=1),
            scores=scores,
            psnr_db=psnr_db,
            curve=curve_of(history),
            labelled=len(data.site_windows.labelled()) if data.site_windows else 0,
        )

    def _plan(self, variant: Variant) -> Plan:
        """Unlike `train`, it starts from scratch unless told otherwise, since pre-training hides what methods do."""
        if variant.name not in self._plans:
            keywords = variant.options
            start = keywords.get("start_from") or SCRATCH
            keywords["start_from"] = BUNDLED if start == "bundled" else start
            options = Options(**keywords)
            choose_device(options.device)
            base = options.load_base()
            if base and (seen := seen_by(base, self.site.labels)):
                raise InputError(f"the starting model was trained on {seen[0]}, so that recording cannot test it")
            model = starting_model(
                classes_for(self.labels, base, self.harmless), base, options.preset, options.bands, 0
            )
            recipe = options.recipe_for(model, pretrained=base is not None)
            if recipe.fixed_windows and recipe.simulated_scenes:
                raise UsageError("the paper's recipe is compared on the site's windows alone, with no simulated scenes")
            self._plans[variant.name] = Plan(options, base, model, recipe)
        return self._plans[variant.name]

    def _training_data(self, plan: Plan, share: float, fold: Fold, scratch: Path) -> TrainingData:
        """The recordings that are not tested, split as `train` splits them. Both sides keep `share` of their labels."""
        untested = list(compress(self._test_windows.examples, ~np.isin(self._recordings, fold.tested)))
        by_recording = {example.recording: example for example in self._examples_for(plan.model, to_learn=True)}
        rng = np.random.default_rng(fold.seed)
        windows = []
        examples = []
        for number, parts in enumerate(split(untested, self.copy_groups)):
            own = [self._as_learnt(by_recording[part.recording].part(part.first, part.stop)) for part in parts]
            windows.append(Windows.choose(self.reference, parts).with_share(share, rng).moved_to(plan.model, own))
            if share < 1:
                (folder := scratch / f"side-{number}").mkdir(exist_ok=True)
                own = windows[-1].as_examples(folder)
            examples.append(own)
        site, validation = examples
        check_negatives(plan.model, site)
        scenes = self._folder_for(plan.model, to_learn=True)
        simulated = simulated_examples(plan.model, plan.recipe.simulated_scenes, scenes, self.progress)
        data = training_data(plan.model, site, validation, simulated, pretrained=plan.base is not None)
        return replace(data, site_windows=windows[0], validation_windows=windows[1])

    @torch.no_grad()
    def _judge(self, model: Model, windows: Windows, reconstructs: bool) -> tuple[np.ndarray, np.ndarray]:
        """Give `scores[window, class]`, with background last, and `psnr_db[window]`."""
        windows = replace(windows, model=model, examples=self._examples_for(model, to_learn=True))
        outputs = [model.names.index(name) for name in self.reference.names]
        scores = np.empty((len(windows), len(outputs)), np.float32)
        psnr_db = np.full(len(windows), np.nan, np.float32)
        for batch in batched(np.random.default_rng(0).permutation(len(windows)), WINDOWS_AT_ONCE, strict=False):
            indexes = np.array(batch)
            levels = windows.levels(indexes)
            latent = model.network.encode(levels)
            scores[indexes] = model.network.classify(latent)[:, outputs, 0, 0].sigmoid().numpy()
            if reconstructs:
                drawn, wanted = model.network.reconstruct(latent[:RECONSTRUCTED], levels[:RECONSTRUCTED])
                psnr_db[indexes[:RECONSTRUCTED]] = psnr_db_of(drawn, wanted)
        return np.column_stack([scores, 1 - scores.max(axis=1)]), psnr_db

    @cached_property
    def _test_windows(self) -> Windows:
        return Windows.choose(self.reference, self._examples_for(self.reference, to_learn=False)).labelled()

    @cached_property
    def _recordings(self) -> np.ndarray:
        """The number by which the folds know each example's recording, [example]. Copies have the same number."""
        return np.array([self.copy_groups[one.recording] for one in self._test_windows.examples if one.recording])

    def _truth(self, windows: Windows) -> np.ndarray:
        return np.array([self.classes.index(name) for name in windows.names()], int)

    def _examples_for(self, model: Model, to_learn: bool) -> list[Example]:
        """Every recording with `model`'s levels and targets. The labels keep their names, to place windows by."""
        if model.features not in self._levels:
            (folder := self.folder / digest(model.features)).mkdir(exist_ok=True)
            self._levels[model.features] = self.site.examples(model, folder, self.progress)
        folder = self._folder_for(model, to_learn)
        if folder.name not in self._examples:
            examples = []
            for number, example in enumerate(self._levels[model.features]):
                labels = self._renamed(example.labels)
                taught = site_lessons(labels, model) if to_learn else labels
                drawn = Example.of(example.sheet, taught, model, self.learnt, folder / f"{number}.targets")
                examples.append(replace(example, targets_path=drawn.targets_path))
            self._examples[folder.name] = examples
        return self._examples[folder.name]

    def _folder_for(self, model: Model, to_learn: bool) -> Path:
        folder = self.folder / digest([model.features, model.classes, model.strikes, to_learn])
        folder.mkdir(exist_ok=True)
        return folder

    def _renamed(self, labels: Sequence[Label]) -> list[Label]:
        return [label if label.label in self.learnt else replace(label, label=BACKGROUND) for label in labels]

    def _as_learnt(self, example: Example) -> Example:
        return replace(example, labels=self._renamed(example.labels))

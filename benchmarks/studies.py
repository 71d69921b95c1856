"""The first paper's studies, on simulated sites. It takes about an hour on one core, and resumes if stopped.

python benchmarks/studies.py WORK_FOLDER [--sites 4 5 6] [--plot docs/images/studies.png]

Site 0 is for tuning, and 1 to 3 were used in development.
Each site has its own soil, traffic, walkers, choice of labels and first weights.
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from study_task import Task

import daswatch
from daswatch.models.model import STANDARD_CLASSES
from daswatch.training.fit import fit
from daswatch.training.loop import Schedule
from daswatch.training.recipe import METHODS, Recipe
from daswatch.training.starting_point import starting_model
from daswatch.training.tune import search

SHARES = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
ALPHAS = (0.02, 0.2, 0.5, 0.9)
TRIALS = 6
SHORT_STEPS = {"paper": 500, "default": 300}  # about the same time for both
PLAIN = {"augment": False, "simulated_scenes": 0, "method": "supervised"}
LEVERS = {
    "labels alone": PLAIN,
    "+ unlabelled data": PLAIN | {"method": "sslae"},
    "+ augmentation": PLAIN | {"augment": True},
    "+ augmentation, unlabelled data": {"simulated_scenes": 0},
    "+ augmentation, simulated threats": {"method": "supervised"},
}


def with_steps(recipe, factor):
    return replace(recipe, schedule=replace(recipe.schedule, steps=round(recipe.schedule.steps * factor)))


def new_model(preset, site, base=None):
    return starting_model(base.classes if base else STANDARD_CLASSES[:1], base, preset, None, site)


def remembered(path, compute):
    if not path.exists():
        path.write_text(json.dumps(result := compute()))
        print(path.stem, result.get("accuracy", result), flush=True)
    return json.loads(path.read_text())


def tuned(work, preset):
    """The same search for both recipes: 2% of the training labels, and all of the validation labels."""
    recipe = Recipe.paper(dense=False) if preset == "paper" else Recipe.default(dense=True, pretrained=False)
    recipe = with_steps(recipe, SHORT_STEPS[preset] / recipe.schedule.steps)

    def compute():
        task = Task(work, 0, new_model(preset, 0), 0.02, recipe.simulated_scenes)
        (folder := work / f"search-{preset}").mkdir(exist_ok=True)
        data = replace(task.data, validation=[task.example("validation", 1)])
        return asdict(search(lambda: new_model(preset, 0), data, recipe, TRIALS, folder)[0])

    values = remembered(work / f"tuned {preset}.json", compute)
    return Recipe(**values | {"schedule": Schedule(**values["schedule"])})


def runs(work):
    """Each as its study, its name, the share of labels, the network, the recipe, and whether it is pre-trained."""
    paper, ours = tuned(work, "paper"), tuned(work, "default")
    full = Recipe.default(dense=True, pretrained=False).schedule.steps / SHORT_STEPS["default"]
    yield "headline", "the paper's network and recipe", 0.02, "paper", with_steps(paper, full / 2), False  # it overfits
    yield "headline", "the default network and recipe", 0.02, "default", with_steps(ours, full), False
    for share in SHARES:
        for method in METHODS:
            yield "shares", method, share, "paper", replace(paper, method=method), False
        yield "shares", "default recipe", share, "default", ours, False
    for alpha in ALPHAS:
        yield "alpha", str(alpha), 0.1, "paper", replace(paper, alpha=alpha), False
    for name, changes in LEVERS.items():
        yield "levers", name, 0.02, "default", replace(ours, **changes), False
    ours_on_theirs = Recipe.default(dense=False, pretrained=False)
    yield (
        "levers",
        "all three, on the paper's network",
        0.02,
        "paper",
        with_steps(ours_on_theirs, SHORT_STEPS["paper"] / ours_on_theirs.schedule.steps),
        False,
    )
    tuning = Recipe.default(dense=True, pretrained=True)
    tuning = with_steps(tuning, SHORT_STEPS["default"] / tuning.schedule.steps)
    yield "levers", "+ pre-training", 0.02, "default", replace(tuning, **PLAIN), True
    yield "levers", "+ all four", 0.02, "default", tuning, True


def measure(work, sites):
    results = {}
    for study, name, share, preset, recipe, pretrained in runs(work):
        for site in sites:

            def compute(site=site, share=share, preset=preset, recipe=recipe, pretrained=pretrained):
                model = new_model(preset, site, daswatch.load_model() if pretrained else None)
                task = Task(work, site, model, share, recipe.simulated_scenes)
                fit(model, task.data, recipe, site)
                return task.score()

            results.setdefault((study, name, share), []).append(
                remembered(work / f"{study} {name} {share} {site}.json", compute)
            )
    return results


def mean(scores, key):
    return float(np.mean([one[key] for one in scores]))


def half_interval(scores, key):
    """Of the mean over sites, from each site's bootstrap interval."""
    return float(np.linalg.norm([np.ptp(one[f"{key}_interval"]) / 2 for one in scores]) / len(scores))


def print_tables(results):
    print("| Study | Run | Labels | Error, % | By site | AUC | PSNR, dB |\n|---|---|--:|--:|---|--:|--:|")
    for (study, name, share), scores in results.items():
        errors = ", ".join(f"{100 - 100 * one['accuracy']:.1f}" for one in scores)
        print(
            f"| {study} | {name} | {share:.0%} | {100 - 100 * mean(scores, 'accuracy'):.1f} | {errors} | "
            f"{mean(scores, 'auc'):.3f} | {mean(scores, 'psnr_db'):.1f} |"
        )


def plot(results, path):
    figure = Figure(figsize=(12, 7.2), layout="constrained")
    (by_share, auc), (by_alpha, levers) = figure.subplots(2, 2)

    def draw(axes, xs, keys, key, **style):
        ys, spread = ([function(results[one], key) for one in keys] for function in (mean, half_interval))
        axes.errorbar(xs, ys, spread, marker="o", markersize=4, capsize=2, **style)

    for axes, key, title in ((by_share, "accuracy", "Accuracy"), (auc, "auc", "AUC")):
        for name in ("default recipe", *METHODS):
            label = "default network and recipe" if name not in METHODS else f"paper's network, {name}"
            draw(axes, SHARES, [("shares", name, share) for share in SHARES], key, label=label)
        axes.set(xscale="log", xlabel="Share of the labels", title=title)
        axes.set_xticks(SHARES, [f"{share:.0%}" for share in SHARES], minor=False)
    by_share.legend(fontsize=8)
    draw(
        by_alpha,
        [*ALPHAS, 1],
        [*(("alpha", str(alpha), 0.1) for alpha in ALPHAS), ("shares", "supervised", 0.1)],
        "accuracy",
        color="C1",
    )
    by_alpha.set(xlabel="Alpha", title="Accuracy of the paper's network at 10% of the labels")
    bars = {name: scores for (study, name, _), scores in results.items() if study == "levers"}
    bars["+ all three (the default from scratch)"] = results["shares", "default recipe", 0.02]
    names = sorted(bars, key=lambda name: -mean(bars[name], "accuracy"))
    errors, spread = (
        [100 - 100 * mean(bars[name], "accuracy") for name in names],
        [100 * half_interval(bars[name], "accuracy") for name in names],
    )
    levers.barh(names, errors, xerr=spread)
    levers.set(xlabel="Error (%)", title="What each lever gives at 2% of the labels")
    figure.suptitle("Footsteps against the rest: mean of three simulated sites, with 95% bootstrap intervals")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sites", type=int, nargs="+", default=[4, 5, 6])
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    found = measure(arguments.work, arguments.sites)
    print_tables(found)
    if arguments.plot:
        plot(found, arguments.plot)

"""Runs here are short. `benchmarks/sites.py` and `benchmarks/studies.py` measure full ones."""

import csv
import json
from dataclasses import replace

import pytest
import torch
from helpers import threats, whole

import daswatch
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.read_options import ReadOptions
from daswatch.models.model import Advice
from daswatch.simulation.scene import Scene
from daswatch.simulation.site import Site
from daswatch.simulation.threats import Threat
from daswatch.training.data.site_data import SiteData
from daswatch.training.data.split import split
from daswatch.training.train import Job
from daswatch.types import Layout, no_progress

QUICK = {"steps": 4, "simulated_scenes": 2}


class Stop(KeyboardInterrupt):
    pass


def stop_in(stage, share):
    def progress(now, done):
        if now == stage and done > share:
            raise Stop

    return progress


def rewrite(site, path, change):
    rows = [change(row) for row in csv.DictReader((site / "labels.csv").read_text().splitlines())]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, next(filter(None, rows)))
        writer.writeheader()
        writer.writerows(filter(None, rows))
    return path


def test_the_command_trains_a_model_that_detect_uses(site, tmp_path, run):
    outcome = run(
        "train",
        site,
        "--labels",
        site / "labels.csv",
        "--out",
        tmp_path / "model",
        "--steps",
        4,
        "--simulated-scenes",
        2,
    )
    assert outcome.status == 0 and "vouch for no lower than" in outcome.out
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["model", "model.json", "weights.safetensors"]
    assert "digging" in run("detect", site, "--model", tmp_path / "model").out


@pytest.mark.slow
def test_a_second_opinion_that_misnames_the_sites_threats_is_scored_so_and_turned_off(site, tmp_path):
    sound, stubborn, labels = daswatch.load_model(), daswatch.load_model(), site / "labels.csv"
    stubborn.second.network.head[1].bias.data[stubborn.threats.index("digging")] += 30
    stubborn = replace(stubborn, advice=Advice(True, 3))
    alone, advised = (
        daswatch.evaluate(site, labels, model)["events"] for model in (stubborn.with_second_opinion(False), stubborn)
    )
    assert advised["named"] < advised["found"] == alone["found"] == alone["named"]
    assert daswatch.train(site, labels, tmp_path / "a", start_from=sound, evidence=8, **QUICK).advice.on
    assert not daswatch.train(site, labels, tmp_path / "b", start_from=stubborn, evidence=8, **QUICK).advice.on


def test_a_stopped_run_resumes_to_the_same_model(site, tmp_path):
    options = {"steps": 8, "simulated_scenes": 2, "seed": 3}
    whole = daswatch.train(site, site / "labels.csv", tmp_path / "whole", **options)
    with pytest.raises(Stop):
        daswatch.train(site, site / "labels.csv", tmp_path / "parts", progress=stop_in("Training", 0.6), **options)
    seen = []
    resumed = daswatch.train(
        site, site / "labels.csv", tmp_path / "parts", progress=lambda *now: seen.append(now), **options
    )
    assert resumed.hash == whole.hash
    assert [share for stage, share in seen if stage == "Training"] == [
        0.75,
        0.875,
        1,
    ] and "Computing levels" not in dict(seen)
    assert daswatch.train(site, site / "labels.csv", tmp_path / "other", **options | {"seed": 4}).hash != whole.hash


@pytest.mark.parametrize(
    ("method", "changed"), [("sslae", {"encoder", "decoder", "classifier"}), ("supervised", {"encoder", "classifier"})]
)
def test_each_method_trains_its_own_parts(method, changed, site, tmp_path):
    before = daswatch.load_model().network.state_dict()
    after = daswatch.train(site, site / "labels.csv", tmp_path / "model", method=method, **QUICK).network.state_dict()
    assert {name.split(".")[0] for name in after if not torch.allclose(after[name], before[name])} == changed


def test_the_frozen_method_leaves_the_encoder_as_the_autoencoder_made_it(site, tmp_path):
    from safetensors.torch import load_file

    options = {"method": "frozen", "preset": "paper", "recipe": "paper", "steps": 4, "batch": 24}
    with pytest.raises(Stop):
        daswatch.train(site, site / "labels.csv", tmp_path / "model", progress=stop_in("Training", 0.9), **options)
    first, second = (load_file(path) for path in sorted(tmp_path.rglob("phase-*")))
    same = {name: torch.equal(first[name], second[name]) for name in first if name.startswith("now/")}
    assert all(equal for name, equal in same.items() if "encoder" in name) and not same["now/classifier.9.weight"]


@pytest.mark.parametrize(
    ("preset", "parameters"), [("paper", 2155), pytest.param("paper-2band", 2119, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_the_papers_networks_train_and_detect(preset, parameters, tmp_path):
    """The fibre is short, since these networks score each window on its own."""
    walks = [Threat("footsteps", start_s, start_s + 25, 50, 20, 1.3) for start_s in (15, 80)]
    scene = Scene(Site.draw(11, Layout(200, 6, 20)), 11, 120, walks, traffic=False)
    write_prodml(site := tmp_path / "site.h5", whole(scene))
    daswatch.write_table(table := tmp_path / "labels.csv", [scene.background, *scene.labels])
    model = daswatch.train(site, table, tmp_path / "model", preset=preset, recipe="paper", steps=4)
    assert sum(one.numel() for name, one in model.network.named_parameters() if "decoder" not in name) == parameters
    found = daswatch.detect(daswatch.read(site).cut(0, 1500), tmp_path / "model")
    assert model.names == ("footsteps",) and found.coverage.parts[0].examined_s == 7.5


@pytest.mark.slow
def test_a_network_learns_from_scratch(site, tmp_path):
    model = daswatch.train(
        site, site / "labels.csv", tmp_path / "model", start_from="scratch", steps=160, simulated_scenes=0
    )
    assert model.scores["windows"]["auc"] > 0.85


def test_own_classes_and_bands_come_beside_the_old_ones(site, tmp_path):
    names = {"hammering": "Pile Driver", "vehicle": "tram"}
    table = rewrite(
        site,
        tmp_path / "labels.csv",
        lambda row: row["class"] != "digging" and row | {"class": names.get(row["class"], row["class"])},
    )
    bands = [(5, 12), (12, 25), (25, 45), (45, 80), (80, 90)]
    model = daswatch.train(site, table, tmp_path / "model", bands=bands, harmless=["tram"], **QUICK)
    assert model.threats == (*daswatch.load_model().threats, "pile driver") and model.names[-1] == "tram"
    assert model.classes[-1].speed_m_s > 5 and model.features.bands_hz == tuple(bands)
    assert "digging" in {event.label for event in daswatch.detect(site, tmp_path / "model")}


@pytest.mark.slow
def test_a_false_alarm_renamed_background_in_the_events_file_is_unlearnt(site, tmp_path):
    found = daswatch.detect(site)
    false = next(event for event in found if event.label == "hammering")
    daswatch.write_table(tmp_path / "events.csv", found)
    (tmp_path / "events.csv").write_text((tmp_path / "events.csv").read_text().replace("hammering", "background"))
    model = daswatch.train(site, tmp_path / "events.csv", tmp_path / "model", steps=120, simulated_scenes=12)
    after = threats(daswatch.detect(site, model))
    assert not any(event.label == "hammering" and abs(event.position_m - false.position_m) < 30 for event in after)
    assert {event.label for event in after} >= {"footsteps", "digging", "machinery"}


def test_background_alone_adapts_a_model_but_cannot_make_one(site, tmp_path):
    (tmp_path / "labels.csv").write_text("file,class,start,end,position_m\n,background,,,\n")
    assert (
        daswatch.train(site, tmp_path / "labels.csv", tmp_path / "model", **QUICK).names == daswatch.load_model().names
    )
    with pytest.raises(daswatch.InputError, match="only background"):
        daswatch.train(site, tmp_path / "labels.csv", tmp_path / "model", start_from="scratch")


@pytest.mark.parametrize(
    "options",
    [{"preset": "paper"}, {"preset": "paper", "recipe": "paper"}, {"start_from": "scratch", "simulated_scenes": 0}],
)
def test_training_with_no_negatives_is_refused(options, site, tmp_path):
    table = rewrite(site, tmp_path / "labels.csv", lambda row: row["class"] != "background" and row)
    with pytest.raises(daswatch.InputError, match="no label says background"):
        daswatch.train(site, table, tmp_path / "model", **options)


def test_background_that_lies_wholly_under_a_threat_is_no_negative(scene, recording, tmp_path):
    hammering = next(label for label in scene.labels if label.label == "hammering")
    labels = [hammering, replace(hammering, label="background", width_m=None)]
    with pytest.raises(daswatch.InputError, match="no background that is clear of events"):
        daswatch.train(recording, labels, tmp_path / "model", preset="paper", recipe="paper")


def test_a_list_of_labels_is_read_as_its_table_is(scene, recording, tmp_path):
    labels = [scene.background, *scene.labels]
    daswatch.write_table(tmp_path / "labels.csv", labels)
    listed, tabled = (
        SiteData.open(recording, one, ReadOptions()).all_labels for one in (labels, tmp_path / "labels.csv")
    )
    assert listed == tabled and len(listed) == 3
    with pytest.raises(daswatch.InputError, match=r"the list of labels: row \d: 9000 m is outside the fibre"):
        daswatch.train(recording, [replace(labels[1], position_m=9000)], tmp_path / "model")
    with pytest.raises(daswatch.UsageError, match="list of one or more"):
        daswatch.train(recording, [], tmp_path / "model")


@pytest.mark.slow
def test_the_settings_that_tune_prints_train_the_same_model(site, tmp_path, run):
    common = (site, "--labels", site / "labels.csv", "--recipe", "paper", "--from", "scratch", "--out")
    tuned = run("tune", *common, tmp_path / "tuned", "--trials", 3, "--steps", 4, "--batch", 4)
    flags = tuned.out.splitlines()[0].partition(": ")[2].split()
    assert flags[::2] == ["--steps", "--batch", "--learning-rate", "--alpha", "--plateau-factor", "--patience"]
    assert run("train", *common, tmp_path / "trained", *flags).status == 0
    assert daswatch.load_model(tmp_path / "trained").hash == daswatch.load_model(tmp_path / "tuned").hash


def test_train_takes_every_setting_that_tune_finds(site, tmp_path):
    found = {"steps": 7, "batch": 3, "learning_rate": 0.01, "alpha": 0.3, "plateau_factor": 0.2, "patience": 6}
    assert Job(site, site / "labels.csv", tmp_path / "model", found | {"recipe": "paper"}).recipe.tunable() == found


def test_validation_shares_no_time_with_training_and_takes_no_whole_class(site, tmp_path):
    data = SiteData.open(site, site / "labels.csv", ReadOptions())
    kept, (held,) = split(data.examples(daswatch.load_model(), tmp_path, no_progress))
    assert all(one.stop <= held.first or one.first >= held.stop for one in kept) and held.duration_s == pytest.approx(
        30, abs=1
    )
    assert {label.label for one in kept for label in one.labels} == {label.label for label in data.all_labels}


def test_many_recordings_are_held_out_whole(tmp_path):
    (tmp_path / "in").mkdir()
    for seed in range(4):
        daswatch.simulate(
            tmp_path / "in" / str(seed),
            seed,
            duration_s=10,
            length_m=50,
            rate_hz=200,
            spacing_m=5,
            threats=0,
            traffic=False,
        )
    (tmp_path / "labels.csv").write_text("file,class\n,background\n")
    kept, held = split(
        SiteData.open(tmp_path / "in", tmp_path / "labels.csv", ReadOptions()).examples(
            daswatch.load_model(), tmp_path, no_progress
        )
    )
    assert (len(kept), len(held)) == (3, 1) and all(one.is_whole for one in kept + held)


@pytest.mark.slow
def test_tuning_resumes_after_its_finished_trials(site, tmp_path, run):
    with pytest.raises(Stop):
        daswatch.tune(site, site / "labels.csv", tmp_path / "model", 3, progress=stop_in("Searching", 0.7), **QUICK)
    seen = []
    daswatch.tune(site, site / "labels.csv", tmp_path / "model", 3, progress=lambda *now: seen.append(now), **QUICK)
    card = json.loads((tmp_path / "model" / "model.json").read_text())["trained_on"]
    best = min((trial for trial in card["trials"] if not trial["pruned"]), key=lambda trial: trial["error"])
    assert len(card["trials"]) == 3 and min(share for stage, share in seen if stage == "Searching") > 2 / 3
    assert (card["recipe"]["alpha"], card["recipe"]["schedule"]["learning_rate"]) == (
        best["alpha"],
        best["learning_rate"],
    )


@pytest.mark.parametrize(
    "option",
    [
        ("--method", "magic"),
        ("--bands", "10-5"),
        ("--bands", "low"),
        ("--harmless", "cow"),
        ("--nuisance", 0),
        ("--alpha", 2),
        ("--batch", 0),
        ("--patience", 3),
    ],
)
def test_wrong_options_are_refused_before_any_work(option, site, tmp_path, run):
    assert run("train", site, "--labels", site / "labels.csv", "--out", tmp_path / "model", *option).status == 2
    assert not list(tmp_path.iterdir())


def test_cuda_trains_or_is_refused_clearly(site, tmp_path):
    if not torch.cuda.is_available():
        with pytest.raises(daswatch.UsageError, match="NVIDIA"):
            daswatch.train(site, site / "labels.csv", tmp_path / "model", device="cuda")
        return
    assert (
        daswatch.train(site, site / "labels.csv", tmp_path / "model", device="cuda", **QUICK).scores["windows"]["auc"]
        > 0.9
    )

import json
import re
import shlex
import signal
from pathlib import Path

import pytest
import typer

from daswatch.cli import app
from daswatch.site.file import load_site

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)), names)
    assert names["events"] and names["scores"]["events"]["threats"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def rehearse(tmp_path, monkeypatch, run):
    def rehearse(number, name):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(signal, "signal", lambda *handler: None)
        for language in ("csv", "toml"):
            Path(f"{name}.{language}").write_text(blocks("commissioning.md", language)[number])
        for line in blocks("commissioning.md", "sh")[number].splitlines():
            assert (outcome := run(*shlex.split(line)[1:])).status == 0, outcome.err
        return lambda *options: list(
            map(json.loads, run("alarms", f"{name}.toml", "--json", *options).out.splitlines())
        )

    return rehearse


def test_the_pipeline_rehearsal_does_what_it_says(rehearse):
    listed = rehearse(0, "pipeline")
    assert sorted((one["class"], one["fibre"], one["severity"], one["kp"]) for one in listed()) == [
        ("digging", "east", "critical", pytest.approx(11.4, abs=0.01)),
        ("footsteps", "west", "high", pytest.approx(10.55, abs=0.01)),
    ]
    assert ("hammering", "planned works: Fence repair") in [(one["class"], one["reason"]) for one in listed("--events")]
    assert "Valve yard" in Path("pipeline-plan.html").read_text()
    sample = json.loads(blocks("messages.md", "json")[0])
    assert set(sample) - set(listed()[0]) == {"change", "changed", "by", "note", "entered"}


def test_the_perimeter_rehearsal_does_what_it_says(rehearse, run):
    listed = rehearse(1, "fence")
    alarms = sorted(listed(), key=lambda one: one["class"])
    dig, cut, other_cut, hammering = alarms
    assert [one["class"] for one in alarms] == ["digging", "fibre_cut", "fibre_cut", "hammering"]
    assert (dig["fibre"], dig["zone"]) == ("anticlockwise", "East fence")
    assert cut["longitude"] == pytest.approx(other_cut["longitude"], abs=1e-4) and "still watched" in cut["detail"]
    assert [one["alarm"] for one in listed("--events", "--class", "hammering")] == [hammering["id"]] * 2
    last_rows = {one["fibre"]: one for one in listed("--cover") if one["state"] == "cut"}
    assert last_rows["clockwise"]["watched_from"].startswith("anticlockwise, ")
    assert last_rows["anticlockwise"]["watched_from"].startswith("clockwise, ")
    run("detect", "attack", "--site", "fence.toml", "--out", "alarms.jsonl")
    offline = [json.loads(line)["class"] for line in Path("alarms.jsonl").read_text().splitlines()]
    assert sorted(offline) == [one["class"] for one in alarms]


def test_the_example_site_file_is_valid(tmp_path):
    (tmp_path / "site.toml").write_text(blocks("site-file.md", "toml")[0])
    assert len(load_site(tmp_path / "site.toml").zones) == 2


def test_every_command_in_the_docs_parses():
    lines = [
        line
        for page in PAGES
        for line in re.findall(r"(?m)^ *daswatch ([a-z]+ [^,\n]*)$", page.read_text(encoding="utf-8"))
    ]
    root = typer.main.get_command(app)
    commands = [words for words in (shlex.split(line, comments=True) for line in lines) if words[0] in root.commands]
    assert len(commands) > 20
    for words in commands:
        command = root
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("daswatch", words).close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]

import csv
import json
import os
import pty
import subprocess
import sys
from html.parser import HTMLParser

import pytest
import writers
from formats import FORMATS
from helpers import noise

import daswatch
from daswatch.files import replacing


@pytest.fixture(scope="module")
def file(recording, tmp_path_factory):
    writers.prodml(path := tmp_path_factory.mktemp("in") / "<b onclick=x>[red]$a$.h5", recording)
    return path


def test_help_imports_nothing_heavy():
    code = "import sys, daswatch.cli; print(sorted({'numpy', 'torch', 'numba', 'dascore', 'scipy'} & set(sys.modules)))"
    assert (
        subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it reads what GNU OpenMP says")
def test_idle_threads_leave_the_cores_to_other_programs():
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name} | {"OMP_DISPLAY_ENV": "verbose"}
    command = [sys.executable, "-c", "import daswatch, torch"]
    assert "GOMP_SPINCOUNT = '0'" in subprocess.run(command, capture_output=True, text=True, check=True, env=env).stderr


def test_every_public_name_loads():
    assert all(getattr(daswatch, name) is not None for name in daswatch.__all__)


def test_detect_prints_a_table_and_says_what_it_examined(file, run):
    outcome = run("detect", file)
    assert outcome.status == 0 and "hammering" in outcome.out and "footsteps" in outcome.out
    assert "Examined 320 m of fibre for 50 s" in outcome.err and "Examined" not in outcome.out


def test_csv_and_json_lines_hold_the_same_events(file, run, tmp_path):
    for name in ("a.csv", "a.jsonl"):
        assert run("detect", file, "--out", tmp_path / name).out == ""
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    objects = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert rows == [{name: "" if value is None else str(value) for name, value in one.items()} for one in objects]
    assert list(rows[0])[:8] == ["file", "class", "start", "end", "position_m", "end_position_m", "width_m", "score"]
    assert rows[0]["file"] == str(file) and rows[0]["start"].endswith("Z")


def test_the_report_stands_alone_and_keeps_names_as_text(file, run, tmp_path):
    run("detect", file, "--report", tmp_path / "a.html")
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((tmp_path / "a.html").read_text())
    sources = [
        attributes.get("src", attributes.get("href")) for _, attributes in tags if {"src", "href"} & set(attributes)
    ]
    assert len(sources) == 3 and all(source.startswith("data:image/") for source in sources)
    assert not any("onclick" in attributes for _, attributes in tags) and any(file.name in text for text in texts)
    assert sum(tag == "polygon" for tag, _ in tags) >= 4


def test_inspect_describes_and_plots(file, run, tmp_path):
    outcome = run("inspect", file, "--plot", tmp_path / "a.png")
    assert all(words in outcome.out for words in ("PRODML", "10,000 at 200 Hz", "0.00 to 316.80 m", file.name))
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_terminal_gets_a_progress_bar(file):
    terminal, child = pty.openpty()
    command = [sys.executable, "-m", "daswatch", "detect", file]
    with subprocess.Popen(command, stderr=child, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}):
        shown = b""
        while b"Examined" not in shown and b"Error" not in shown:
            shown += os.read(terminal, 4096)
    assert b"Detecting" in shown and b"%" in shown


@pytest.mark.parametrize(
    "arguments", [["absent.h5"], ["FILE", "--out", "a.xlsx"], ["FILE", "--rate", "-1"], ["FILE", "--wrong"], []]
)
def test_wrong_usage_is_status_2(arguments, file, run):
    assert run("detect", *(file if argument == "FILE" else argument for argument in arguments)).status == 2


def test_results_are_never_written_over_a_recording(tmp_path, run):
    path = FORMATS["CSV"].write(tmp_path / "a", noise())
    before = path.read_bytes()
    assert run("detect", path, "--rate", 200, "--spacing", 1, "--out", path).status == 2
    assert path.read_bytes() == before


def test_an_output_is_replaced_only_once_the_new_one_is_whole(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(daswatch.OutputError, match="No space"), replacing(tmp_path / "a.csv") as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.csv", "old")]


def test_the_demo_finds_what_it_staged(run, tmp_path):
    outcome = run("demo", "--out", tmp_path / "demo")
    rows = [line.split() for line in outcome.out.splitlines()[1:-1]]
    assert outcome.status == 0 and len(rows) == 4 and all(row.count(row[0]) == 2 for row in rows)
    assert (tmp_path / "demo" / "report.html").stat().st_size > 50_000

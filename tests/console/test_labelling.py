"""Labels on folders that lose their files, on two fibres, and in tables that people edit."""

import csv
import io
from dataclasses import replace

import pytest
from helpers import at
from playwright.sync_api import expect
from sites import write_files

from daswatch.console import archive, browsing, shelf
from daswatch.console.label_store import LabelStore, id_of
from daswatch.console.labelling import Labelling
from daswatch.io.read_options import ReadOptions
from daswatch.training.data.site_data import SiteData
from daswatch.types import Label, iso


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """The browser test of labelling has the real process."""
    monkeypatch.setattr(archive.Archive, "ask", lambda self, job, *arguments: job(self.shelf, *arguments))
    monkeypatch.setattr(browsing, "catalogue", shelf.Catalogue())
    monkeypatch.setattr(shelf, "FRESH_S", 0)


def track(recording, label="footsteps", start_s=22, end_s=40):
    times = {"start": iso(at(start_s)), "end": iso(at(end_s))}
    return {"recording": recording["id"], "class": label, "position_m": 198, "end_position_m": 224, **times}


def test_labels_outlive_their_files_and_the_download_trains_as_it_is(console):
    client = console.client("operator")
    (recording,) = client.get("/api/recordings").json()["recordings"]
    (console.folder / "in" / "part0.h5").unlink()
    for _ in range(2):
        assert client.post("/api/labels", json=track(recording)).json()["kept"]
    assert "a fault" in client.post("/api/labels", json=track(recording, "Fibre cut")).text
    client.post("/api/labels", json=track(recording, "background") | {"width_m": 80})
    hammering = client.get("/api/alarms?class=hammering").json()[0]
    client.post(f"/api/alarms/{hammering['id']}", json={"action": "real"})
    for file in (console.folder / "in").iterdir():
        file.unlink()
    walker, quiet = client.get("/api/labels").json()
    assert (walker["recording"], walker["kept"]) == (None, True)
    (table := console.folder / "download.csv").write_text(client.get("/api/labels.csv").text)
    site = SiteData.open(console.folder / "in", table, ReadOptions(), with_named_files=True)
    taught = [{label.label for label in labels} for labels in site.labels.values()]
    assert set().union(*taught) == {"footsteps", "background", "hammering"}
    assert all("footsteps" in names for names in taught if "background" in names)
    assert client.delete(f"/api/labels/{quiet['id']}").status_code == 204
    assert client.get("/api/labels").json() == [walker] and len(list((console.folder / "north-samples").iterdir())) == 1


def test_a_background_box_spares_what_was_closed_as_real_and_an_edited_row_keeps_its_samples(console):
    client = console.client("operator")
    (recording,) = client.get("/api/recordings").json()["recordings"]
    client.post(f"/api/alarms/{client.get('/api/alarms?class=hammering').json()[0]['id']}", json={"action": "real"})
    client.post("/api/labels", json=track(recording, "background") | {"width_m": 380})
    client.post("/api/labels", json=track(recording, "digging", 2, 9) | {"position_m": 111, "end_position_m": 112})
    label_store = console.folder / "north-labels.csv"
    label_store.write_text(label_store.read_text().replace("198.0", "196.5").replace("112.0", "1120"))
    assert [row["kept"] for row in client.get("/api/labels").json()] == [True, False]
    assert "1120 m is outside the fibre" in client.get("/api/labels/problems").json()[0]
    (table := console.folder / "download.csv").write_text(client.get("/api/labels.csv").text)
    site = SiteData.open([], table, ReadOptions(), with_named_files=True)
    assert {"background", "hammering"} in [{label.label for label in labels} for labels in site.labels.values()]


def test_two_fibres_share_no_labels_and_a_bad_row_breaks_nothing(start, tmp_path, recording):
    write_files(tmp_path / "east", recording, 50)
    write_files(tmp_path / "west", replace(recording, samples=recording.samples[::-1]), 50)
    rows = [f"{tmp_path}/east/part0.h5,background,,,,,", "gone.h5,digging,1,9,50,,", ",diging,1,9,50,,"]
    (tmp_path / "north-labels.csv").write_text(
        "\n".join(["file,class,start,end,position_m,end_position_m,width_m", *rows])
    )
    with start(tmp_path, console='recordings = ["east", "west"]', source="") as console:
        client = console.client("operator")
        east, west = client.get("/api/recordings").json()["recordings"]
        client.post("/api/labels", json=track(west)).raise_for_status()
        placed = [(row["class"], row["recording"]) for row in client.get("/api/labels").json()]
        assert placed == [("background", east["id"]), ("footsteps", west["id"])]
        assert len(client.get("/api/labels/problems").json()) == 2
        assert client.get("/api/models").json()["labels"]["footsteps"] == 1
    (table := tmp_path / "east.csv").write_text(f"file,class\n{tmp_path}/east/part0.h5,background")
    site = SiteData.open(tmp_path / "west", table, ReadOptions(), with_named_files=True)
    assert [label.file for label in site.all_labels] == [f"{tmp_path}/east/part0.h5"]


@pytest.mark.parametrize(("delimiter", "place"), [(",", "12.5"), (";", "12,5")])
def test_a_change_leaves_the_rest_of_the_table_as_it_was(tmp_path, delimiter, place):
    line = ["a.h5", "digging", iso(at(0)), iso(at(9)), place, "Ola, in the rain"]
    lines = [["File", "Class", "Start", "End", "Position", "Who"], line, line, [*line, "a stray cell"]]
    with (path := tmp_path / "labels.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows(lines)
    label_store = LabelStore(path, tmp_path / "samples")
    label_store.remove(id_of(label_store.read().entries[0].label, None))
    new = Label("=fencing", at(1), at(5), 7.5, 7.5, file="b.h5")
    label_store.add(new, None)
    after = list(csv.reader(io.StringIO(path.read_text()), delimiter=delimiter))
    assert after[0][:6] == lines[0] and after[1:3] == lines[2:] and label_store.read().entries[-1].label == new


def test_the_queue_leaves_out_what_is_judged_and_enter_belongs_to_the_focus(page, console, monkeypatch):
    (recording,) = browsing.listing(shelf.Shelf.of(console.monitor.site, None))["recordings"]
    about = {"file": "", "score": 0.5, "doubt": 1, "fibre": None, "width_m": None}
    doubts = [track(recording, "digging", 15 + k / 4, 15.2 + k / 4) | about | {"id": str(k)} for k in range(70)]
    at_the_hammer = [row | {"position_m": 60, "end_position_m": 60, "id": f"h{row['id']}"} for row in doubts]
    monkeypatch.setattr(browsing, "doubts", lambda shelf: at_the_hammer + doubts)
    client = console.client("operator")
    client.post(
        f"/api/alarms/{client.get('/api/alarms?class=hammering').json()[0]['id']}", json={"action": "false_alarm"}
    )
    assert [row["id"] for row in Labelling(console.monitor, archive.Archive(console.monitor)).queue(False, 60)] == list(
        map(str, range(60))
    )

    console.sign_in(page, at=f"{console.address}/#label")
    page.locator(".queue .item").first.click()
    page.keyboard.press("s")
    page.get_by_label("New class").fill("fencing")
    page.keyboard.press("Tab")
    page.get_by_role("button", name="Label it fencing").dblclick()
    expect(page.locator(".labels .item")).to_contain_text(["2026-03-14 09:00:15"])
    expect(page.locator(".queue .item")).to_have_count(61)  # one was skipped
    (label,) = client.get("/api/labels").json()
    assert label["start"] == doubts[1]["start"]
    box = page.locator("canvas").bounding_box()
    for down_by, key in ((8, "Shift"), (200, "Escape")):  # a slip, and a drag that is given up
        page.mouse.move(box["x"] + 300, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 300, box["y"] + 100 + down_by / 1.3, steps=3)
        page.keyboard.press(key)
        page.mouse.up()
    page.reload()
    expect(page.locator(".buttons")).to_contain_text("Fencing")
    page.locator(".queue .item").first.click()
    page.get_by_label("Delete label").press("Enter")
    expect(page.locator(".labels .item")).to_have_count(0)
    assert client.get("/api/labels").json() == []

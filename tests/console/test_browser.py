import csv
import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from helpers import START, whole
from playwright.sync_api import expect
from receivers import wait_for
from sites import classes, stored, write_files

import daswatch
from daswatch.simulation.scene import Scene
from daswatch.simulation.threats import Threat


def test_an_operator_works_a_shift(page, console):
    zone = console.monitor.site.zones[0].name
    page.add_init_script(
        "window.tones = 0; OscillatorNode.prototype.start = OscillatorNode.prototype.stop = () => tones++"
    )
    console.sign_in(page)
    expect(page.locator("a.alarm strong")).to_have_text(["Hammering", "Footsteps"])
    expect(page.locator("#health")).to_contain_text("receiving")
    page.get_by_role("link", name="Map").click()
    wait_for(lambda: page.evaluate("tones"))
    expect(page.locator(".zone-name")).to_have_text(zone)
    page.locator("path.pin").last.click()
    expect(page.locator("main h1")).to_contain_text("Hammering")
    expect(page.locator(".wave .caption")).to_contain_text("Waveform at")
    wait_for(lambda: page.evaluate("[...document.images].every((image) => image.naturalWidth)"))
    page.keyboard.press("a")
    expect(page.locator(".state")).to_have_text("Acknowledged")
    page.keyboard.type("n<b>fencers</b>")
    page.keyboard.press("Escape")
    page.keyboard.press("f")
    expect(page.locator("main tr", has_text="False alarm").locator("td")).to_contain_text(["Kim", "<b>fencers</b>"])
    expect(page.locator("a.alarm")).to_have_count(1)
    page.locator("a.alarm").click()
    expect(page.locator("main h1")).to_contain_text("Footsteps")
    page.keyboard.press("2")
    expect(page.locator("main h1")).to_contain_text("Digging")
    page.keyboard.press("r")
    expect(page.locator("#alarms")).to_have_text("Nothing needs attention.")
    assert [(row["class"], row["verdict"]) for row in stored(console.folder)] == [
        ("hammering", "false_alarm"),
        ("digging", "real"),
    ]

    page.get_by_role("link", name="History").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Zone").select_option(zone)
    expect(page.locator("tbody tr")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    assert [row["zone"] for row in csv.DictReader(download.value.path().read_text().splitlines())] == [zone]
    page.context.set_offline(True)
    expect(page.locator("#lost")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("#lost")).to_be_hidden()


def test_recordings_are_labelled_with_no_live_source(page, start, tmp_path, recording):
    write_files(tmp_path / "old", recording)
    with start(tmp_path, "[[zones]]\nname = 'Yard'\nfrom_m = 0\nto_m = 99", 'recordings = "old"', source="") as console:
        console.sign_in(page)
        page.get_by_role("link", name="Map").click()
        expect(page.locator("main")).to_contain_text("Line diagram")
        page.get_by_role("link", name="Label").click()
        expect(page.locator(".queue .item").first).to_be_visible(timeout=90_000)
        expect(page.locator(".waterfall.busy")).to_have_count(0, timeout=90_000)
        page.keyboard.press("1")
        box = page.locator("canvas").bounding_box()
        for act, (place_m, time_s) in ((page.mouse.down, (190, 16)), (page.mouse.up, (229, 44))):
            x, y = 62 + (box["width"] - 62) * (place_m + 1.6) / 320, 44 + (box["height"] - 44) * (50 - time_s) / 60
            page.mouse.move(box["x"] + x, box["y"] + y, steps=3)
            act()
        expect(page.locator(".labels .item")).to_have_count(1)
        page.locator(".queue .item", has_text="Hammering").last.click()
        page.get_by_role("button", name="Label it hammering").click()
        expect(page.locator(".labels .item")).to_have_count(2)
        with pytest.warns(daswatch.DaswatchWarning, match="no row says background"):
            scores = daswatch.evaluate(tmp_path / "old", tmp_path / "north-labels.csv")["events"]
        assert (scores["threats"], scores["named"]) == (2, 1) and scores["median_error_m"] < 3
        page.get_by_label("Delete label").first.click()
        expect(page.locator(".labels .item")).to_have_count(1)
        page.locator("#sign-out").click()
        page.wait_for_url("**/sign-in")
        console.sign_in(page, "viewer")
        page.get_by_role("link", name="Model").click()
        expect(page.locator("main")).to_contain_text("Drawn labels: 1 footsteps")
        expect(page.locator("main button")).to_have_count(0)
        page.goto("about:blank")


def with_pump(scene):
    """A valve at 150 m that knocks, always on one low note, from 20 s to 45 s."""
    block = whole(scene)
    time_s = np.arange(len(block.samples))[:, None] / block.rate_hz
    knocks = np.sin(2 * np.pi * 15 * time_s) * np.exp(-(time_s % 0.9) / 0.08) * ((time_s > 20) & (time_s < 45))
    return replace(
        block,
        samples=(block.samples + 22 * knocks * np.exp(-np.abs(block.layout.positions_m - 150) / 7)).astype(np.float32),
    )


@pytest.mark.slow
def test_a_nuisance_marked_false_stops_alarming_and_real_threats_still_do(page, start, tmp_path, scene):
    def episode(k, *staged):
        begin = START + timedelta(minutes=10 * k)
        block = with_pump(Scene(scene.site.bare(), 10 + k, 95, staged, traffic=False, weather=False, start=begin))
        write_files(tmp_path / "in" / str(k), block, 95)
        console.examined(600 * k + 95)
        return [row for row in stored(tmp_path) if row["start"] >= f"{begin:%Y-%m-%dT%H:%M}" and row["events"]]

    real = (Threat("digging", 22, 50, 50, 20), Threat("hammering", 22, 50, 260, 20))
    with start(tmp_path) as console:
        console.sign_in(page)
        for k in range(4):
            (alarm,) = episode(k)
            page.goto(f"{console.address}/#alarm/{alarm['id']}")
            expect(page.locator(".state")).to_have_text("Ended, not seen")
            page.keyboard.press("f")
            expect(page.locator(".state")).to_have_text("False alarm")
        page.route(
            "**/api/models",
            lambda route: route.continue_(post_data='{"steps": 120}' if route.request.method == "POST" else None),
        )
        page.get_by_role("link", name="Model").click()
        page.get_by_role("button", name="Train a new model").click()
        expect(page.locator("progress")).to_be_visible()
        assert len(episode(4)) == 1, "monitoring goes on meanwhile"
        expect(page.locator(".trained, .problem")).to_be_visible(timeout=400_000)
        page.get_by_role("button", name="Switch to this").click(timeout=3000)
        expect(page.locator(".trained .chip")).to_have_text("In use")
        assert classes(episode(5, *real)) == ["digging", "hammering"]
        chosen = console.monitor.model.hash
        page.goto("about:blank")
    with start(tmp_path) as console:
        assert console.monitor.model.hash == chosen != daswatch.load_model().hash
        page.goto(console.address)  # a sign-in outlasts a restart
        page.get_by_role("link", name="Model").click()
        page.locator(".original").get_by_role("button").click()
        expect(page.locator(".original .chip")).to_have_text("In use")
        assert len(episode(6)) == 1
        page.goto("about:blank")


def test_two_fibres_share_one_console(page, start, tmp_path, recording):
    cut = replace(recording, samples=recording.samples.copy())
    cut.samples[2000:, 40:] = 0
    fibres = ""
    for name, block in (("east", recording), ("<b>west", cut)):
        write_files(tmp_path / name[-4:], block, only=range(4))
        source = f'{{ folder = "{name[-4:]}", check_clock = false, silence_s = 999 }}'
        fibres += f'[[fibres]]\nname = "{name}"\nsource = {source}\n'
    with start(tmp_path, source=fibres) as console:
        console.sign_in(page)
        expect(page.locator("a.alarm")).to_have_count(4)
        expect(page.locator("#health .chip.bad", has_text="<b>west")).to_contain_text("190 m not watched")
        expect(page.locator("#strip .blind.stretch")).to_have_attribute("title", re.compile(r"Blind, <b>west, 128\sm"))
        with page.expect_request(lambda request: "fibre=%3Cb%3Ewest" in request.url):
            page.get_by_label("Fibre", exact=True).select_option("<b>west")
        page.locator("a.alarm", has_text="Fibre cut").click()
        expect(page.locator(".facts").first).to_contain_text("<b>west, 128 m")
        expect(page.get_by_role("button", name="False alarm")).to_have_count(0)
        page.evaluate("window.confirm = () => true")
        page.get_by_role("button", name="Accept the fibre").click()
        expect(page.locator(".state")).to_have_text("Ended, not seen")

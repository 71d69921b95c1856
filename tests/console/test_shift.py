"""A long line on a bad night, in a browser."""

import csv
import json
import re
from itertools import combinations

import pytest
from playwright.sync_api import expect
from receivers import wait_for

ZONES = "".join(f'{{name = "Zone {k}", from_m = {1600 * k}, to_m = {1600 * k + 900}}},' for k in range(30))


@pytest.fixture
def line(start, tmp_path):
    """50 km with 30 zones, and no samples."""
    (tmp_path / "route.csv").write_text("distance_m,lat,lon,kp\n0,60,10,0\n25000,60.1,10.4,25\n50000,60.05,10.83,50\n")
    with start(tmp_path, f'route = "route.csv"\ntimezone = "Europe/Oslo"\nzones = [{ZONES}]', source="") as console:
        yield console


def boxes(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map((one) => one.getBoundingClientRect().toJSON())")


def meet(one, other):
    return min(one["right"], other["right"]) > max(one["left"], other["left"]) + 1 and (
        min(one["bottom"], other["bottom"]) > max(one["top"], other["top"]) + 1
    )


def test_the_worst_of_forty_stand_out_and_a_new_one_is_in_view(page, line):
    for k in range(40):
        line.raise_alarm(f"a{k}", 20_000 + 300 * k, "critical" if k in (17, 18) else ("low", "high")[k % 2])
    line.sign_in(page, at=f"{line.address}/#map")
    expect(page.locator(".alarm-name.critical")).to_have_text([re.compile(r"Digging · KP\s25.[14]00")] * 2)
    expect(page.locator("#strip .stretch")).to_have_class("stretch blind")
    labels = boxes(page, ".label")
    assert not any(meet(*pair) for pair in combinations(labels, 2))
    assert not any(meet(label, pin) for label in labels for pin in boxes(page, "path.pin:not(.pulse)"))
    for k in range(40):
        line.client("operator").post(f"/api/alarms/a{k}", json={"action": "acknowledge"})
    expect(page.locator("#alarm-count")).to_have_text("")
    page.locator("a.alarm").last.focus()
    line.raise_alarm("new", 1850, "low", "footsteps", from_m=850)
    expect(page.locator("#alarm-count")).to_have_text("1")
    expect(page.locator("a.alarm", has_text="Footsteps")).to_be_in_viewport()
    expect(page.locator("a.alarm").last).to_be_focused()
    page.locator("a.alarm").first.click()
    expect(page.locator(".coordinates")).to_have_text(re.compile(r"Now at 60\.0074.*began at 60\.0034"))
    page.get_by_role("link", name="Show on map").click()
    expect(page.locator(".alarm-name")).to_have_text(["Footsteps · KP 1.850"])


def test_typing_does_nothing_and_a_verdict_can_be_undone(page, line):
    line.raise_alarm("one", 500)
    line.raise_alarm("two", 9000, "low")
    line.sign_in(page, at=f"{line.address}/#alarm/one")
    expect(page.locator(".state")).to_have_text("Open")
    page.keyboard.type("nsent")
    page.keyboard.press("Enter")
    page.keyboard.type("ETA 15 min")
    page.locator("a.alarm").last.click()
    expect(page.get_by_label("Note")).to_have_value("")
    page.go_back()
    expect(page.get_by_label("Note")).to_have_value("ETA 15 min")
    expect(page.locator(".state")).to_have_text("Open")
    for keys in ("far ETA 15", "fjord", "2km north", ["f", "Backspace"]):
        for key in keys:
            page.keyboard.press(key)
        page.wait_for_timeout(1600)
    assert line.changes("one") == [("noted", "sent")]
    page.get_by_role("button", name="Hammering").dblclick()
    expect(page.locator("main h1")).to_contain_text("Hammering")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("main h1")).to_contain_text("Digging")
    expect(page.locator(".state")).to_have_text("Open")
    assert line.changes("one")[1:] == [("corrected", "ETA 15 min"), ("undone", "")]
    assert not line.monitor.store.labelled()


def test_a_second_verdict_is_warned_of_and_history_has_names_notes_and_local_times(page, line):
    line.raise_alarm("walker", 1700, label="footsteps", from_m=850)
    line.sign_in(page, at=f"{line.address}/#alarm/walker")
    expect(page.locator(".state")).to_have_text("Open")
    page.route(
        "**/api/alarms/walker", lambda route: route.continue_() if route.request.method == "POST" else route.abort()
    )
    line.client("operator").post("/api/alarms/walker", json={"action": "real", "note": "=seen"})
    page.get_by_role("button", name="False alarm").click()
    expect(page.locator("#toast")).to_contain_text("Someone has just closed this as real")
    page.unroute_all()
    expect(page.locator(".state")).to_have_text("Real, no action")
    page.wait_for_timeout(1000)
    page.get_by_role("button", name="False alarm").click()
    expect(page.locator(".pair tbody tr td:nth-child(2)")).to_contain_text(["False alarm", "Noted", "Real, no action"])

    page.get_by_role("link", name="History").click()
    page.get_by_label("Zone").select_option("Zone 1")
    page.get_by_label("From").fill("2026-03-15")
    expect(page.locator("main")).to_contain_text("Nothing matches")
    page.get_by_label("From").fill("2026-03-14")
    page.get_by_label("Until").fill("2026-03-14")
    page.locator("tbody a").click()
    expect(page.locator("main h1")).to_contain_text("Footsteps")
    page.go_back()
    expect(page.get_by_label("Zone")).to_have_value("Zone 1")
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    (row,) = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["answered_by"], row["local_start"], row["end_kp"]) == ("Kim", "2026-03-14 10:00:00", "1.7")
    assert "=seen" in row["notes"]
    line.raise_alarm("late", 1800)
    expect(page.locator("tbody tr")).to_have_count(2)
    with page.expect_popup() as handover:
        page.get_by_role("link", name="Handover report").click()
    expect(handover.value.locator(".tiles")).not_to_have_css("display", "block")
    expect(handover.value.locator("body")).to_contain_text("Needs attention now")


def test_a_spot_is_shelved_from_an_alarm_and_works_are_added_from_the_map(page, console):
    console.sign_in(page)
    expect(page.locator("#strip .stretch")).to_have_class("stretch watched")
    page.locator("a.alarm", has_text="Hammering").click()
    audio = page.locator("audio")
    wait_for(lambda: audio.evaluate("(audio) => audio.seekable.length && audio.seekable.end(0) > 20"))
    assert audio.evaluate("(audio) => audio.currentTime") == pytest.approx(12, abs=2)
    page.get_by_role("button", name="Shelve this spot").click()
    page.keyboard.type("<b>A loose cover")
    page.keyboard.press("Enter")
    expect(page.locator("#strip .stretch.works")).to_have_attribute("title", re.compile("hammering.*<b>A loose cover"))
    page.get_by_role("link", name="Map", exact=True).click()
    expect(page.locator("path.cable.works")).to_have_count(1)
    end = page.locator("path.cable.watched").last.evaluate(
        """(path) => {
            const { x, y } = path.getPointAtLength(0.9 * path.getTotalLength()).matrixTransform(path.getScreenCTM());
            return { x, y };
        }"""
    )
    page.mouse.click(end["x"], end["y"])
    page.get_by_role("button", name="Add works here").click()
    page.get_by_label("Digging").check()
    page.get_by_label("Reason").fill("Drains")
    page.get_by_role("button", name="Add them").dblclick()
    page.get_by_role("link", name="Works", exact=True).click()
    expect(page.locator("tbody tr")).to_contain_text(["Kim", "Drains"])
    assert 250 < console.monitor.works.current[1].from_m < 290
    page.get_by_role("button", name="End now").first.click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("#strip .stretch.works")).to_have_count(1)


def test_pinching_zooms(page, console):
    console.sign_in(page)
    box = page.locator("canvas").bounding_box()
    touch = page.context.new_cdp_session(page)
    with page.expect_request(re.compile(r"waterfall\?from_m=\d\d.*to_m=2")):
        for kind, apart in (("touchStart", 60), ("touchMove", 100), ("touchMove", 140), ("touchEnd", None)):
            points = [{"x": box["x"] + 500 + side * apart, "y": box["y"] + 200} for side in (-1, 1)] if apart else []
            page.wait_for_timeout(300 * (kind == "touchStart"))
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def test_a_wall_screen_whose_key_has_changed_says_so_aloud(page, line):
    page.add_init_script(
        "window.tones = 0; OscillatorNode.prototype.start = OscillatorNode.prototype.stop = () => tones++"
    )
    line.raise_alarm("one", 500)
    line.client("operator").post("/api/alarms/one", json={"action": "acknowledge"})
    line.sign_in(page, at=f"{line.address}/#alarm/one")
    page.get_by_label("Note").click()
    page.route("**/api/alarms/one", lambda route: route.abort())
    page.get_by_role("button", name="False alarm").click()
    expect(page.locator("#toast")).to_have_text("The monitor does not answer, so that may not have been saved.")
    (line.folder / "north-keys.json").write_text(json.dumps([{"role": "operator", "key": 8 * "another"}]))
    expect(page.locator("#lost")).to_contain_text("signed out")
    wait_for(lambda: page.evaluate("tones"))
    expect(page.get_by_role("link", name="Sign in again")).to_have_attribute("href", "sign-in#alarm/one")

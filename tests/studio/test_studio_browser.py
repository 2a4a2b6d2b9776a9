"""The page in real Chromium, used as a person would use it."""

import csv
import re
import threading

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from showonce import Part, demo
from showonce.calibration import Calibration
from showonce.studio.access import AccessPolicy
from showonce.studio.sample_calibration import CAMERA
from showonce.studio.server import StudioServer

TIMEOUT_MS = 300_000  # only a failure waits this long
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser(require_program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=require_program("chromium"), args=["--disable-gpu"], timeout=TIMEOUT_MS
        )


@pytest.fixture
def open_tab(browser, project_directory):
    server = StudioServer(project_directory, AccessPolicy(), 0)
    server_thread = threading.Thread(target=server.serve_until_stopped)
    server_thread.start()
    context = browser.new_context(viewport={"width": 1366, "height": 768}, has_touch=True)
    context.set_default_timeout(TIMEOUT_MS)
    errors = []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda sent: server.url in sent.url or errors.append(sent.url))

    def open_tab(view="teach"):
        page = context.new_page()
        page.goto(f"{server.url}#{view}")
        return BrowserTab(page)

    yield open_tab
    context.close()
    server.should_exit = True
    server_thread.join()
    assert errors == []


class BrowserTab:
    def __init__(self, page):
        self.page, self.view = page, page.locator(".view:visible")
        self.canvas = self.view.locator(".viewport > canvas")

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()

    def get_field(self, name):
        return self.view.get_by_label(name, exact=True).filter(visible=True)

    def get_rows(self, name):
        return self.view.get_by_role("table", name=name, exact=True).locator("tbody tr")

    def expect_image(self, image):
        expect(self.canvas).to_have_attribute("data-image", re.compile(re.escape(image)))

    def to_screen(self, x, y):
        box, view = self.canvas.bounding_box(), self.canvas.evaluate("canvas => ({...canvas.dataset})")
        zoom = float(view["zoom"])
        return box["x"] + float(view["x"]) + x * zoom, box["y"] + float(view["y"]) + y * zoom

    def drag_mouse(self, start, end):
        self.page.mouse.move(*self.to_screen(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.to_screen(*end), steps=2)
        self.page.mouse.up()

    def send_touches(self, *touch_frames):
        """Each touch frame lists the fingers' screen positions."""
        session = self.page.context.new_cdp_session(self.page)
        for kind, fingers in zip(
            ["touchStart", *["touchMove"] * (len(touch_frames) - 1), "touchEnd"], [*touch_frames, []], strict=True
        ):
            points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def drop_file(self, path):
        self.page.get_by_role("link", name="Teach").wait_for()
        session = self.page.context.new_cdp_session(self.page)
        for kind in ("dragEnter", "dragOver", "drop"):
            data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
            session.send("Input.dispatchDragEvent", {"type": kind, "x": 500, "y": 400, "data": data})
        self.expect_image(path.name)

    def expect_toast(self, text):
        expect(self.page.locator("#toasts")).to_contain_text(text)


def test_teach_save_and_find_in_another_image(open_tab, project_directory, ground_truth):
    name, (x, y, width, height) = "<img src=x>", demo.teach_picture("bracket")[1]
    tab = open_tab()
    tab.drop_file(project_directory / "pictures" / "teach.png")
    tab.drag_mouse((x - 0.5, y - 0.5), (x + width - 0.5, y + height - 0.5))
    expect(tab.get_field("Teach report")).to_contain_text("points")
    tab.page.keyboard.press("m")
    tab.drag_mouse((200, 180), (200, 300))
    tab.page.keyboard.press("Control+z")
    tab.drag_mouse((420, 290), (440, 290))
    tab.click_button("Jaws")
    tab.drag_mouse((290, 250), (290, 160))
    tab.get_field("Part name").fill(name)
    tab.click_button("Save and test")
    expect(tab.get_rows("Matches")).to_have_count(1)

    part = Part.load(project_directory / "_img src=x_.part")
    assert (part.name, part.region) == (name, (x, y, width, height))
    assert (part.definition.mask[290 - y, 430 - x], part.definition.mask[240 - y, 200 - x]) == (False, True)
    (grasp,) = part.grasps
    assert (grasp.x, grasp.y, grasp.angle, grasp.opening) == pytest.approx((290, 205, 90, 90), abs=1)

    tab.get_field("Frame").fill("0")
    expect(tab.get_rows("Matches")).to_have_count(3)
    expect(tab.get_rows("Matches").first).to_contain_text(name)
    assert tab.page.locator("main img").count() == 0
    overturned = next(each.pose for each in ground_truth if each.mirrored)
    tab.page.mouse.click(*tab.to_screen(*overturned.apply((-60, -50))))
    expect(tab.get_field("Chosen")).to_contain_text("Rejected: ")

    with tab.page.expect_download() as download:
        tab.click_button("Export CSV")
    with download.value.path().open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["source"] == "pictures/frame.png"]
    truth = [(p.pose.x, p.pose.y, p.pose.angle) for p in ground_truth if p.name == "bracket" and not p.mirrored]
    found = [tuple(float(row[key]) for key in ("x", "y", "angle")) for row in rows]
    assert np.array(sorted(found)) == pytest.approx(np.array(sorted(truth)), abs=0.1)

    tab.get_field("Scale to").fill("0.5")
    expect(tab.view.get_by_role("alert")).to_contain_text("lowest to highest")
    tab.get_field("Scale from").fill("0.5")
    expect(tab.view).to_contain_text("0found")


def test_a_real_photograph_takes_three_actions_in_the_page(open_tab, shared_data):
    tab = open_tab()
    tab.drop_file(shared_data / "photos" / "loose-screws.jpg")
    tab.drag_mouse((1625, 450), (1945, 595))
    tab.click_button("Save and test")
    expect(tab.get_rows("Matches").first).to_contain_text("part-1")


def test_a_second_tab_cannot_lose_the_firsts_edit(open_tab, project_directory):
    first, second = open_tab(), open_tab()
    for tab, angle in (first, "10"), (second, "20"):
        tab.get_field("Edit a part").select_option("spanner.part")
        tab.get_field("Angle ° of grasp 1").fill(angle)
    first.click_button("Save")
    first.expect_toast("Saved spanner.part")
    second.click_button("Save")
    expect(second.page.get_by_role("dialog")).to_contain_text("changed elsewhere")
    second.click_button("Cancel")
    second.get_field("Part name").fill("mine")
    second.click_button("Save")
    second.expect_toast("Saved mine.part")
    assert [Part.load(project_directory / name).grasps[0].angle for name in ("spanner.part", "mine.part")] == [10, 20]


def test_one_finger_draws_and_two_zoom(open_tab):
    tab = open_tab()
    tab.expect_image("frame.png")
    tab.send_touches([tab.to_screen(300, 200)], [tab.to_screen(400, 300)], [tab.to_screen(600, 500)])
    expect(tab.get_field("Teach report")).not_to_contain_text("Draw a region")
    zoom = tab.canvas.get_attribute("data-zoom")
    tab.send_touches([(500, 400), (600, 400)], [(480, 400), (620, 400)], [(450, 400), (650, 400)])
    expect(tab.view.locator("output")).to_contain_text(f"{200 * float(zoom):.0f}%")
    assert int(tab.view.get_by_label("Width", exact=True).input_value()) == pytest.approx(300, abs=2)


def test_calibrate_hand_eye_and_table(open_tab, project_directory):
    def measure_max_error_mm(file):
        pixels = [(150, 150), (650, 450), (400, 300)]
        return np.abs(Calibration.load(project_directory / file).to_robot(pixels, 0) - CAMERA.to_robot(pixels, 0)).max()

    tab = open_tab("calibrate")
    tab.click_button("Hand-eye")
    expect(tab.view.locator("dl:visible")).to_contain_text("Board found in 12 of 12")
    tab.click_button("Solve")
    expect(tab.get_field("Result")).to_contain_text("held-out error")
    expect(tab.get_rows("Samples").last).to_contain_text("mm")
    assert not (project_directory / "calibration.json").exists()
    tab.click_button("Save")
    tab.expect_toast("Saved calibration.json")
    assert measure_max_error_mm("calibration.json") < 0.3

    tab.click_button("Table")
    tab.expect_image("table.png")
    tab.get_field("Load a point list").select_option("calibration-table/points.csv")
    expect(tab.get_rows("Points")).to_have_count(12)
    tab.page.mouse.click(*tab.to_screen(400, 180))
    for wrong_value in CAMERA.to_robot((400, 180), 0)[:2] + 20:
        tab.page.keyboard.type(f"{wrong_value:.2f}")
        tab.page.keyboard.press("Tab")
    tab.click_button("Solve")
    expect(tab.get_field("Result")).to_contain_text("P13 was left out")
    tab.get_field("File name").fill("table")
    tab.click_button("Save")
    tab.expect_toast("Saved table.json")
    assert measure_max_error_mm("table.json") < 0.3


def test_set_a_base_view_and_watch_the_offset(open_tab):
    tab = open_tab("move")
    tab.expect_image("moving-camera.avi#0")
    tab.click_button("Set this frame as the base")
    tab.expect_image("base.reference")
    tab.get_field("Frame").fill("10")
    expect(tab.get_field("Offset")).to_contain_text(re.compile(r"(2\.99\d|3\.00\d)°"))


def test_a_simulated_pick_arrives_and_replays(open_tab):
    tab = open_tab("watch")
    tab.click_button("Start the simulated cell")
    tab.click_button("Pick one")
    expect(tab.view).to_contain_text("Lifted the")
    expect(tab.view).to_contain_text("1robots linked")
    assert tab.get_rows("Picks").count() > 0
    tab.get_rows("Journal").first.click()
    tab.expect_image("overhead-journal/request-")
    tab.view.get_by_role("button", name="Replay").click()
    expect(tab.get_field("Replay")).to_contain_text("1 of 1 replayed the same")
    tab.click_button("Unplug the camera")
    tab.click_button("Run")
    expect(tab.view).to_contain_text("No pick: camera")
    expect(tab.get_rows("Refusals by reason").filter(has_text="camera")).to_have_count(1)
    tab.click_button("Stop")
    expect(tab.view.get_by_role("heading", name="Watch a station at work")).to_be_visible()

import contextlib
import io
import shutil
import signal
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

import tiledseg
from tests.made_results import blobs, classify_exactly, same
from tests.viewer.browser import chromium, wait_until_drawn
from tests.viewer.conftest import MARKUP
from tiledseg.core.palette import CLASS_PALETTE

pytestmark = [pytest.mark.server, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@contextlib.contextmanager
def opened(browser, url):
    """The page, which must make no error and ask no other server for anything."""
    page = browser.new_page(viewport={"width": 1152, "height": 600})  # the canvas is 800 wide
    page.set_default_timeout(60_000)
    faults = []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith((url, "blob:")) or faults.append(request.url))
    page.goto(url)
    wait_until_drawn(page)
    yield page
    assert not faults
    page.close()


def screen(page):
    wait_until_drawn(page)
    return np.asarray(PIL.Image.open(io.BytesIO(page.locator("#canvas").screenshot())).convert("RGB"))


def centre_colour(page):
    return screen(page)[300, 400]


def row(page):
    return dict(line.split("\t") for line in page.locator("#row tr").all_inner_texts())


def test_zoom_toggle_and_click(browser, slide):
    around = np.asarray(slide.classes[0][592:608, 1092:1108])
    assert np.ptp(around) == 0
    with tiledseg.view(slide) as viewer, opened(browser, viewer.url) as page:
        page.fill("#opacity", "1")
        assert same(centre_colour(page), CLASS_PALETTE[around[0, 0]])
        page.uncheck("#show-classes")
        assert np.ptp(centre_colour(page)) == 0  # the image is grey
        page.check("#show-classes")

        expect(page.locator("#scale-text")).to_have_text("200 \xb5m")
        assert page.locator("#scale-line").bounding_box()["width"] == pytest.approx(400 * 800 / 2200, abs=1)
        with page.expect_request("**/tiles/image/0/**"):
            page.dblclick("#zoom-in")
        expect(page.locator("#scale-text")).to_have_text("50 \xb5m")
        assert same(centre_colour(page), CLASS_PALETTE[around[0, 0]])

        page.mouse.click(400, 300)
        expect(page.locator("#row")).to_contain_text("area_um2")
        expected = slide.table.to_pylist()[int(slide.segments[0][600, 1100]) - 1]
        assert (row(page)["id"], row(page)["area"]) == (str(expected["id"]), f"{expected['area']:,}")
        assert not same(centre_colour(page), CLASS_PALETTE[around[0, 0]])  # the segment is marked

        assert f"mean_{MARKUP}" in row(page)
        expect(page.locator("#name")).to_have_text(MARKUP)
        area = np.count_nonzero(np.asarray(slide.classes[0]) == 2) // 4
        expect(page.locator("#legend tr").nth(1)).to_contain_text(f"{MARKUP}{area:,} \xb5m\xb2")
        assert page.locator("img").count() == 0


def test_the_command_and_scale_levels(browser, nested):
    command = [sys.executable, "-m", "tiledseg", "view", nested.stored.folder, "--scale", "8"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with opened(browser, server.stdout.readline().strip()) as page:
                expect(page.locator("#scale")).to_have_value("8")
                pictures = []
                for scale in 1, 64:
                    page.select_option("#scale", str(scale))
                    pictures.append(screen(page))
                    page.mouse.click(401, 301)
                    expect(page.locator("#row td").nth(1)).to_have_text(
                        str(int(nested.segments_at(scale)[0][150, 200]))
                    )
                assert not same(*pictures)
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_the_page_says_when_it_lacks_the_image(browser, tmp_path):
    result = classify_exactly(blobs((20, 2100)), tmp_path / "out", segments=False)
    with tiledseg.view(result) as viewer, opened(browser, viewer.url) as page:
        expect(page.locator("#notice")).to_contain_text("1/2 of its resolution")


def test_planes_of_a_stack(browser, tmp_path):
    stack = np.ones((5, 60, 80), np.uint8)
    stack[4] = blobs((60, 80)) // 3 + 2
    stack[4, 20:40, 30:50] = 3
    result = classify_exactly(stack, tmp_path / "out", axes="zyx", segments=False)
    with tiledseg.view(result) as viewer, opened(browser, viewer.url) as page:
        page.fill("#opacity", "1")
        assert same(centre_colour(page), CLASS_PALETTE[1])
        page.fill("#plane-z", "4")
        assert same(centre_colour(page), CLASS_PALETTE[3])

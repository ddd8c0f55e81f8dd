import shutil

import pytest

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

# The colour at a fraction of a canvas's width and height.
PIXEL = """(canvas, [x, y]) => [...canvas.getContext("2d")
    .getImageData(x * canvas.width, y * canvas.height, 1, 1).data]"""


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_context(offline=True)


@pytest.fixture(scope="module")
def tab(browser, page):
    opened, trouble = browser.new_page(), []
    for event in "pageerror", "dialog":
        opened.on(event, lambda what: trouble.append(what))
    opened.on("console", lambda message: message.type == "error" and trouble.append(message))
    opened.on("request", lambda request: request.url == page[1].as_uri() or trouble.append(request))
    opened.goto(page[1].as_uri())
    opened.wait_for_selector("#contrast-2 .viewer[data-ready]")
    yield opened
    assert not trouble


def test_names_stay_text_and_every_figure_shows(tab, results):
    assert tab.locator("h2").all_inner_texts()[:2] == results[0].contrasts
    assert tab.title() == results[0].contrasts[1]
    assert tab.evaluate("window.ran") is None
    widths = tab.evaluate("[...document.images].map((image) => image.naturalWidth)")
    assert len(widths) == 9
    assert all(widths)


def test_the_viewer_shows_the_results_numbers_at_their_places(tab, results):
    viewer, permuted = tab.locator("#contrast-1 .viewer"), results[0]
    assert viewer.locator(".position").inner_text() == "-9, 6, 3 mm"
    t, p = (permuted.img(name).get_fdata()[4, 6, 5] for name in ("stat", "p_fwe_voxel"))
    assert viewer.locator(".readout").first.inner_text() == f"t = {t:.2f}, p = {p:g}, survives"

    # The grid is 9 x 8 voxels here, with a margin of one; the effect is left and in front.
    canvas = viewer.locator("canvas").first
    red, _, blue, _ = canvas.evaluate(PIXEL, [3.2 / 11, 3.2 / 10])
    assert red > blue + 50
    assert len(set(canvas.evaluate(PIXEL, [7.8 / 11, 3.2 / 10])[:3])) == 1

    box = canvas.bounding_box()
    canvas.click(position={"x": box["width"] * 9.5 / 11, "y": box["height"] * 8.5 / 10})
    viewer.locator(".slice").fill("1")
    assert viewer.locator(".position").inner_text() == "9, -9, -9 mm"
    corner = permuted.img("stat").get_fdata()[0, 0, 0]
    assert viewer.locator(".readout").last.inner_text() == f"t = {corner:.2f}, does not survive"

    viewer.get_by_text("Sagittal").click()
    viewer.locator("select").first.select_option("TFCE FWE")
    tab.locator("#contrast-1 [data-peak]").first.click()
    assert viewer.locator(".position").inner_text() == "-9, 6, 3 mm"
    assert viewer.locator(".slice").input_value() == "3"


def test_the_page_and_a_result_work_inside_a_notebook(browser, page, results):
    notebook = browser.new_page()
    notebook.set_content(page[0]._repr_html_() + results[0]._repr_html_())
    notebook.frame_locator("iframe").locator(".viewer[data-ready]").first.wait_for()
    assert notebook.evaluate("window.ran") is None
    assert results[0].contrasts[1] in notebook.inner_text("body")

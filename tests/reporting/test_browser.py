import re
import shutil
import subprocess
from unicodedata import normalize

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import fwerbayes as fb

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
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_context(
            offline=True, has_touch=True
        )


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
    assert tab.title() in tab.locator("td.text").all_inner_texts()
    widths = tab.evaluate("[...document.images].map((image) => image.naturalWidth)")
    assert len(widths) >= 12
    assert all(widths)


def test_the_viewer_shows_the_results_numbers_at_their_places(tab, results):
    viewer, permuted = tab.locator("#contrast-1 .viewer"), results[0]
    assert viewer.locator(".position").inner_text() == "-9, 6, 3 mm"
    t, p = (permuted.img(name).get_fdata()[4, 6, 5] for name in ("stat", "p_fwe_tfce"))
    readout = viewer.locator(".readout").first.inner_text()
    assert readout.startswith(f"t = {t:.2f}, effect") and f"p = {p:g}, survives" in readout
    assert viewer.locator(".colour-bar span").all_inner_texts() == [
        f"{-t:.1f}",
        "t(10)",
        f"{t:.1f}",
    ]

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
    assert viewer.locator(".readout").last.inner_text().startswith(f"t = {corner:.2f}, ")

    for key in "ArrowLeft", "ArrowUp", "ArrowUp", "PageUp":
        canvas.press(key)
    assert viewer.locator(".position").inner_text() == "6, -3, -6 mm"
    viewer.get_by_text("Sagittal").click()
    viewer.locator("select").first.select_option("Voxel FWE")
    tab.locator("#contrast-1 [data-peak] td").nth(3).click()
    assert viewer.locator(".position").inner_text() == "-9, 6, 3 mm"
    assert viewer.locator(".slice").input_value() == "3"
    assert viewer.locator("select").first.input_value() == "p_fwe_tfce"


# For each row of the main tables: its cells, and what the viewer says after a click on it.
ROWS = """() => [...document.querySelectorAll("h4 + .scroll [data-peak]")].map((row) => {
    row.click();
    const heads = [...row.closest("table").querySelectorAll("[data-key]")];
    const section = row.closest("section"), panel = +row.closest("[data-panel]").dataset.panel;
    return [
        +section.id.at(-1) - 1, panel,
        Object.fromEntries(heads.map((th, i) => [th.dataset.key, row.cells[i].textContent])),
        section.querySelector(".position").textContent,
        section.querySelectorAll(".readout")[panel].textContent,
    ];
})"""


def test_every_row_has_the_viewers_numbers_and_the_results(tab, results):
    rows, tables = tab.evaluate(ROWS), [result.peaks() for result in results]
    assert len(rows) == sum((table.peak <= 4).sum() for table in tables) > 8
    assert any(not cells["cluster"] for _, _, cells, _, _ in rows)
    for contrast, panel, cells, position, readout in rows:
        assert position == "{x}, {y}, {z} mm".format(**cells)
        values, verdict, cluster = readout.split("\n")
        shown = [cells[key] for key in ("stat", "effect", "cohens_d") if key in cells]
        assert re.findall(r"= (\S+?)(?:,|$)", values) == shown
        table = tables[panel][tables[panel].contrast == results[panel].contrasts[contrast]]
        own = table.query("x == {x} and y == {y} and z == {z}".format(**cells)).iloc[0]
        is_formed = own.correction == "cluster"
        assert verdict == ("above it" if is_formed else f"p = {cells[own.correction]}, survives")
        assert cluster.startswith(f"cluster {own.cluster}: {own['size']} voxel")
        if cells["cluster"] and not is_formed:
            assert cluster.endswith(f"smallest p = {cells['cluster_min_p']}")
        assert cells.pop("label").startswith("Temporal" if own.z >= 3 else "</script>")
        for key, text in cells.items():
            assert not text or float(text) == pytest.approx(own[key], rel=6e-3)


def surface_page():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 3))
    points *= 30 / np.linalg.norm(points, axis=1)[:, None]
    data = 1e-7 * (rng.normal(size=(12, 200)) + 3 * (points[:, 2] > 15))
    model = fb.fit(data, mesh=(points, ConvexHull(points).simplices))
    return fb.report(fb.correct(model, cluster_p=0.001))


def empty_page():
    rng = np.random.default_rng(0)
    table = {f"a_covariate_with_a_long_name_{i}": rng.normal(size=60) for i in range(14)}
    model = fb.fit(rng.normal(size=(60, 3)), " + ".join(table), "mean", table=table)
    page = fb.report(fb.correct(model, alpha=0.0001))
    assert "No column survives" in page.html
    return page


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
@pytest.mark.parametrize(
    ("make", "paper"), [(None, "A4"), (None, "Letter"), (surface_page, "A4"), (empty_page, "A4")]
)
def test_every_cell_is_on_the_printed_page(browser, page, make, paper):
    opened = browser.new_page()
    opened.set_content((make() if make else page[0]).html)
    command = ["pdftotext", "-raw", "-", "-"]
    found = subprocess.run(command, input=opened.pdf(format=paper), capture_output=True, check=True)
    # Ligatures are one character in a PDF.
    text, place = "".join(normalize("NFKC", found.stdout.decode()).split()), 0
    rows = opened.locator("tr").all_text_contents()
    assert len(rows) > 20
    for row in rows:
        place = text.find("".join(normalize("NFKC", row).split()), place)
        assert place >= 0, row
    # A page that is too wide would be shrunk to fit, and still hold every cell.
    opened.emulate_media(media="print")
    opened.set_viewport_size({"width": 700, "height": 1000})
    opened.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert opened.evaluate("document.documentElement.scrollWidth") <= 700


def test_a_phone_shows_the_counts_and_scrolls(browser, page):
    phone = browser.new_page()
    phone.set_viewport_size({"width": 390, "height": 800})
    phone.goto(page[1].as_uri())
    viewer = phone.wait_for_selector("#contrast-1 .viewer[data-ready]")
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390
    edges = "(cells) => cells.map((cell) => cell.getBoundingClientRect().right)"
    assert max(phone.locator(".outcomes td").evaluate_all(edges)) <= 390
    canvas = viewer.query_selector("canvas")
    canvas.scroll_into_view_if_needed()
    box, before, top = canvas.bounding_box(), viewer.inner_text(), phone.evaluate("scrollY")
    touches = browser.new_cdp_session(phone)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6, "touchEnd"]):
        finger = [{"x": box["x"] + 100, "y": box["y"] + 200 - 25 * step}] * (kind != "touchEnd")
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": finger})
    phone.wait_for_function(f"() => scrollY > {top + 50}")
    assert viewer.inner_text() == before


def test_the_page_and_a_result_work_inside_a_notebook(browser, page, results):
    notebook = browser.new_page()
    notebook.set_content(page[0]._repr_html_() + results[0]._repr_html_())
    notebook.frame_locator("iframe").locator(".viewer[data-ready]").first.wait_for()
    assert notebook.evaluate("window.ran") is None
    assert results[0].contrasts[1] in notebook.inner_text("body")

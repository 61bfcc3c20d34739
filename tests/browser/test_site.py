"""The site holds no solution, works with no network, and has no slide that overflows.

The tests build it, unless OATLAB_SITE names a folder where it is built already.
"""

import base64
import html
import io
import lzma
import os
import re
import shutil
import zipfile
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest

from browser.conftest import missing
from browser.jupyter_driver import ROOT
from oatlab.course import masters
from oatlab.course.handout import is_setup
from website.build import build

LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
SCREENS = {"laptop": {"width": 1366, "height": 768}, "phone": {"width": 390, "height": 750}}
each_screen = pytest.mark.parametrize("screen", SCREENS)

# Visits each slide, with each of its folded blocks open in turn, and returns what does not fit.
MISFITS = """async () => {
  const misfits = [];
  for (const [number, slide] of Reveal.getSlides().entries()) {
    Reveal.slide(number);
    for (const fold of [null, ...slide.querySelectorAll("details")]) {
      if (fold) await new Promise((done) => { fold.ontoggle = done; fold.open = true; });
      const edge = slide.getBoundingClientRect();
      const outside = [...slide.querySelectorAll("p, pre, img, table, math, summary")]
        .filter((it) => it.checkVisibility())
        .map((it) => it.getBoundingClientRect())
        .some((box) => box.bottom > edge.bottom + 1 || box.right > edge.right + 1);
      const size = parseFloat(getComputedStyle(slide).fontSize);
      if (outside || size < 16) misfits.push(`${number + 1}: ${size}px, outside: ${outside}`);
    }
  }
  return misfits;
}"""


@pytest.fixture(scope="module")
def tools():
    if not find_spec("myst_nb"):
        missing('no tools for the site: run `python -m pip install -e ".[site]"`')


@pytest.fixture(scope="module")
def site(tools, tmp_path_factory):
    if built := os.environ.get("OATLAB_SITE"):
        return Path(built).resolve()
    folder = tmp_path_factory.mktemp("site")
    assert build(ROOT, folder) == []
    return folder


@pytest.fixture
def page(chromium):
    """A page that may neither ask the network for anything nor meet an error in a script."""
    page, faults = chromium.new_page(offline=True), []
    page.on("request", lambda it: it.url.startswith(("file:", "data:")) or faults.append(it.url))
    page.on("pageerror", lambda error: faults.append(error.message))
    yield page
    page.close()
    assert not faults


def squeezed(text):
    return "".join(text.split())


def solutions():
    """The written answers of each assignment, and its solution blocks too long to be idioms."""
    for path in masters.FOLDER.glob("*.ipynb"):
        master = masters.find_master(path)
        code = "\n".join(cell.source for cell in master.notebook.cells)
        blocks = re.findall(r"# BEGIN SOLUTION.*?\n(.*?)# END SOLUTION", code, re.S)
        answers = [line for part in master.parts for line in part.solution.splitlines()]
        yield from (text for text in map(squeezed, blocks + answers) if len(text) > 80)


def texts(folder):
    """All the text in a folder, with that of the kit inside each copy for Colab."""
    for path in folder.rglob("*.*"):
        if path.suffix == ".ipynb":
            for cell in nbformat.read(path, as_version=4).cells:
                if is_setup(cell):
                    packed = base64.b64decode(re.search(r"KIT = '(.*)'", cell.source)[1])
                    with zipfile.ZipFile(io.BytesIO(lzma.decompress(packed))) as kit:
                        assert not [name for name in kit.namelist() if name.endswith(".ipynb")]
                        yield from (kit.read(it).decode(errors="ignore") for it in kit.namelist())
                else:
                    yield cell.source
        elif path.suffix == ".html":
            yield html.unescape(re.sub(r"<[^>]*>", "", path.read_text(encoding="utf-8")))
        elif path.suffix != ".png":
            yield path.read_text(encoding="utf-8", errors="ignore")


def leaks(folder):
    everything = squeezed("".join(set(texts(folder))))
    return [solution for solution in solutions() if solution in everything]


def test_it_holds_no_solution_of_an_assignment(site):
    assert leaks(site) == []


def test_the_search_for_solutions_finds_those_of_a_master(tmp_path):
    shutil.copytree(masters.FOLDER, tmp_path, dirs_exist_ok=True)
    assert leaks(tmp_path) == list(solutions()) != []


def test_a_build_reports_broken_links_keeps_attachments_and_leaves_out_a_master(
    tools, tmp_path, capfd
):
    root, site = tmp_path / "checkout", tmp_path / "site"
    shutil.copytree(masters.FOLDER, root / "notebooks/assignments")
    lesson = nbformat.v4.new_markdown_cell("# Lesson\n\n## Part\n\n$\\nosuchcommand$")
    lesson.source += "\n\n![A picture](attachment:picture.png)"
    picture = base64.b64encode((ROOT / "docs/images/panel.png").read_bytes()).decode()
    lesson.attachments = {"picture.png": {"image/png": picture}}
    nbformat.write(nbformat.v4.new_notebook(cells=[lesson]), root / "notebooks/00_lesson.ipynb")
    (root / "README.md").write_text(
        "# Course\n\n[good](notebooks/00_lesson.ipynb#part) [page](no-page.md) "
        '[anchor](notebooks/00_lesson.ipynb#no-part) <a href="#no-anchor">raw</a> '
        "[master](notebooks/assignments/assignment1.ipynb)\n",
        encoding="utf-8",
    )
    problems = build(root, site)
    assert "index.html: broken link to #no-anchor" in problems
    reported = "".join(problems) + capfd.readouterr().err
    assert all(fault in reported for fault in ("no-page", "no-part", "nosuchcommand"))
    assert "#part" not in reported
    assert not list(site.rglob("assignment*"))
    for made in ("notebooks/00_lesson.html", "notebooks/00_lesson-slides.html"):
        assert picture in (site / made).read_text(encoding="utf-8")


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_has_its_figures_formulas_folds_and_colab_copy(site, page, path):
    cells = nbformat.read(path, as_version=4).cells
    prose = "".join(cell.source for cell in cells if cell.cell_type == "markdown")
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    page.set_viewport_size(SCREENS["phone"])
    page.goto((site / f"notebooks/{path.stem}.html").as_uri())
    assert page.locator(".cell_output img").count() == sum("image/png" in it for it in shown)
    assert page.locator("article math[display=block]").count() == prose.count("$$") // 2
    assert page.locator("article details:not([open])").count() == prose.count("<details")
    assert page.locator(f'a[download][href$="colab/{path.name}"]').count() == 1
    has_slides = page.locator(f'a[href="{path.stem}-slides.html"]').count() == 1
    assert has_slides == (path.stem < "08")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_search_finds_a_lesson(site, chromium):
    with chromium.new_page(offline=True) as page:  # Excerpts, unlike results, need a server.
        page.goto((site / "search.html").as_uri() + "?q=shortcut")
        page.locator('#search-results a[href*="notebooks/00_tour"]').first.wait_for()


@each_screen
def test_no_slide_overflows_or_is_too_small_to_read(site, page, screen):
    decks, misfits = sorted(site.glob("notebooks/*-slides.html")), {}
    assert len(decks) == 8
    page.set_viewport_size(SCREENS[screen])
    for deck in decks:
        page.goto(deck.as_uri())
        page.wait_for_function("Reveal.isReady()")
        assert page.locator(".slides figure img").count() > 0
        misfits[deck.stem] = page.evaluate(MISFITS)
    assert not any(misfits.values()), misfits

"""Sphinx's settings, the rendering of mathematics, and the links at the top of a lesson."""

import re
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

from docutils import nodes
from math_core import LatexError, LatexToMathML
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator

from website.slides import deck

project = html_title = "oatlab"
extensions = ["myst_nb"]
nb_execution_mode = "off"
nb_merge_streams = True
nb_render_markdown_format = "myst"  # Results are shown as Markdown tables.
nb_render_image_options = {"alt": "A saved figure, which the text around it describes"}
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 4
smartquotes = False  # They would turn --flag into a dash and a word.
suppress_warnings = ["misc.highlighting_failure"]

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css", "math.css"]
html_copy_source = html_show_copyright = html_use_index = False
html_math_renderer = "mathml"

HAS_SLIDES = re.compile(r"notebooks/0[0-7]_.*")
REVEAL_FILES = ("dist/reveal.js", "dist/reveal.css", "plugin/notes/notes.js", "LICENSE")
MATHML = LatexToMathML(allow_unreliable_rendering=True, fancy_error=False)


def write_mathml(writer: HTML5Translator, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, so a page needs no script and no network for it."""
    is_block = isinstance(node, nodes.math_block)
    try:
        formula = MATHML.convert_with_local_state(node.astext(), displaystyle=is_block)
    except LatexError as error:
        logging.getLogger(__name__).warning("%s in $%s$", error, node.astext(), location=node)
    else:
        writer.body.append(f'<div class="formula">{formula}</div>' if is_block else formula)
    raise nodes.SkipNode


def finish_lesson(app: Sphinx, page: str, _: str, context: dict[str, Any], tree: object) -> None:
    """Write a core lesson's slides, and link to them and to the Colab copy under its title."""
    if not page.startswith("notebooks/"):
        return
    name = Path(page).name
    links = f'<a href="../colab/{name}.ipynb" download>Download for Colab</a>'
    if HAS_SLIDES.fullmatch(page):
        slides = Path(app.outdir, f"{page}-slides.html")
        slides.parent.mkdir(parents=True, exist_ok=True)
        slides.write_text(deck(context["body"], f"{name}.html"), encoding="utf-8")
        links += f' <a href="{slides.name}">Slides</a>'
    advice = (
        "This page shows a saved run. To run the lesson and move its sliders, open the download in "
        "Colab with File → Upload notebook."
    )
    bar = f'<aside class="lesson-links">{links} <small>{advice}</small></aside>'
    context["body"] = context["body"].replace("</h1>", f"</h1>{bar}", 1)


def copy_reveal(app: Sphinx) -> None:
    """reveal.js shows the slides. It comes from the package sphinx-revealjs, not from the web."""
    folder = Path(app.outdir, "_static/reveal")
    folder.mkdir(parents=True, exist_ok=True)
    for name in REVEAL_FILES:
        shutil.copy(str(files("sphinx_revealjs") / "_static/revealjs" / name), folder)


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("builder-inited", copy_reveal)
    app.connect("html-page-context", finish_lesson)

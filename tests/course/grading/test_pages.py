"""The marking page, used in a browser, and students' Markdown."""

from html.parser import HTMLParser

import pytest
from browser.jupyter_driver import CHROMIUM_FLAGS, find_chromium
from classroom import gradebook, hand_in, png, unsolved
from nbformat.v4 import new_code_cell, new_output
from playwright.sync_api import sync_playwright

from oatlab.course.grading.rendering import to_html

HOSTILE = [
    "<script>document.title = 'taken'</script>",
    "<img src=x onerror=\"document.title = 'taken'\">",
    "[a](javascript:alert(1)) ![b](picture.png)",
    r"$\text{<script>1</script>}$ $\href{javascript:alert(1)}{x}$ $\style{color:red}{x}$",
    "</div></section><h2>student-02</h2>",
    '```"><script>\n</pre>\n```',
]


@pytest.mark.parametrize("text", HOSTILE)
def test_nothing_that_a_student_wrote_can_act(text):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(to_html(text))
    assert tags and not {"script", "img", "a", "h2", "href", "style", "onerror"} & set(tags)


def test_formulas_are_typeset_and_code_is_not():
    page = to_html(r"$a_1 * b_2 * c$ and `$x$`, $$\frac12$$ and $\frac{$")
    assert page.count("<math") == 2 and "<em>" not in page and "<code>$x$</code>" in page


@pytest.mark.parametrize(
    "tex, shown",
    [
        (r"$\arg\max_x f$", "<mi>arg</mi>"),
        (r"$$x \tag{7}$$", "<mtext>(7)</mtext>"),
        (r"$\cancel{x}$", "updiagonalstrike"),
        (r"$$\begin{split}a &= b\end{split}$$", "<mtable"),
        (r"$\mbox{if } x$", "<mtext>if"),
        ("$" + "{" * 50_000 + "$", "<code>"),
    ],
    ids=range(6),
)
def test_formulas_that_jupyter_sets(tex, shown):
    assert shown in to_html(tex)


@pytest.mark.slow
def test_marking_on_the_page(grade, tiny_master, tmp_path):
    chromium = find_chromium() or pytest.skip("needs Chromium")
    drawn = new_output("display_data", {"image/png": png("blue")})
    figure = new_code_cell("# Figure for (why)\nplot()", outputs=[drawn])
    pasted = f"As $x^2$ shows. ![](data:image/png;base64,{png()})"
    files = {
        "=one.ipynb": unsolved(tiny_master, why=pasted, extra=[figure]),
        "two.ipynb": unsolved(tiny_master, why="\n\n".join(HOSTILE)),
        "blank.ipynb": unsolved(tiny_master, why=None),
    }
    hand_in(tmp_path / "in", files)
    grade()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS).new_page()
        page.goto((tmp_path / "out" / "index.html").as_uri())
        page.get_by_role("link", name="Why?").click()
        one, two = (page.locator(f'[data-student="{name}"]') for name in ("=one", "two"))
        assert "<script>" in two.inner_text() and page.title() == "tiny: Why?"
        page.wait_for_load_state()
        assert one.locator("img").evaluate_all("all => all.map(i => i.naturalWidth)") == [8, 8]
        assert one.locator("math").count() == 1
        one.get_by_label("Mark").fill("4.5")
        one.get_by_label("Comment").fill('- Good, "mostly"; é')
        page.reload()
        assert page.get_by_role("status").inner_text().startswith("1 of 2 marked. Not in the")
        with page.expect_download() as download:
            page.get_by_role("button").click()
        download.value.save_as(tmp_path / "marks.csv")

        grade("--marks", tmp_path / "marks.csv")
        row = gradebook(tmp_path / "out")["'=one"]
        assert row["total"] == "4.5"
        page.reload()
        assert page.get_by_role("status").inner_text() == "1 of 2 marked."
        page.goto((tmp_path / "out" / row["feedback"]).as_uri())
        assert page.locator(".comment").inner_text() == '- Good, "mostly"; é'

"""Cut a lesson's page into slides, by its structure. docs/site.md has the rules, for authors."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bs4 import BeautifulSoup, Tag
from jinja2 import Template

TEMPLATE = Path(__file__).with_name("slides.html")
LEFT_OUT = re.compile(r"Go further|Where next")  # headings
SHOWN_IN_FULL = re.compile(r"The answer")  # headings
SPOKEN = re.compile(r"(Time|Try|You will write|Run each cell)\b")  # bold openings of paragraphs
# Lengths are in lines of a slide's text. static/slides.js shrinks a slide that is still too full.
LINE, SLIDE_LINES, COMMENT_LINES = 80, 13, 8

Passage = list[Tag]  # blocks that belong together, such as a sentence and its formula


@dataclass
class Slide:
    title: str
    kind: str = "text"  # or title, quiz, output
    blocks: list[Tag] = field(default_factory=list)
    notes: list[Tag] = field(default_factory=list)


def deck(body: str, page: str) -> str:
    """The slides, as a page, for the lesson whose page is named `page` and holds `body`."""
    soup = BeautifulSoup(body, "html.parser")
    for permalink in soup.select("a.headerlink"):
        permalink.decompose()
    for link in soup.select('a[href^="#"]'):
        link["href"] = f"{page}{link['href']}"
    slides = [slide for section in soup.select("section") for slide in slides_of(section)]
    template = Template(TEMPLATE.read_text(encoding="utf-8"))
    return template.render(title=soup.select("h1")[0].text, slides=slides, page=page)


def slides_of(section: Tag) -> list[Slide]:
    heading = section.select("h1, h2, h3, h4, h5, h6")[0]
    if LEFT_OUT.match(heading.text):
        return []
    title, is_lesson_title = heading.decode_contents(), heading.name == "h1"
    slides = [Slide(title, "title" if is_lesson_title else "text")]
    found = passages(heading)
    for before, passage, after in zip([[], *found], found, [*found[1:], []], strict=False):
        slide, opening = slides[-1], bold_opening(passage[0])
        is_needed = SHOWN_IN_FULL.match(heading.text) or is_shown(before, passage, after)
        if SPOKEN.match(opening) or not is_needed:
            slide.notes += passage
            continue
        kind = kind_of(passage)
        if opening.startswith("Predict"):
            passage[0]["class"] = "predict"
        is_comment = kind == "text" and (not opening or opening.startswith("What to notice"))
        if is_comment and before and is_output(before[0]):
            fits = length(passage) <= COMMENT_LINES
        else:
            fits = kind == slide.kind == "text" and length(slide.blocks + passage) <= SLIDE_LINES
        if not slide.blocks and slide.kind != "title":
            slide.kind = kind
        elif slide.blocks and not fits:
            slides.append(Slide(title, kind))
        slides[-1].blocks += passage
    return [slide for slide in slides if slide.blocks or slide.kind == "title"]


def is_shown(before: Passage, passage: Passage, after: Passage) -> bool:
    """A plain paragraph is shown if it opens a section, or goes with a result or a question."""
    if len(passage) > 1 or not is_prose(passage[0]) or bold_opening(passage[0]) or not before:
        return True
    leads_in = bool(after) and (is_output(after[0]) or bold_opening(after[0]).startswith("Predict"))
    return leads_in or is_output(before[0])


def passages(heading: Tag) -> list[Passage]:
    found: list[Passage] = []
    for block in blocks_under(heading):
        if found and continues(found[-1], block):
            found[-1].append(block)
        else:
            found.append([block])
    return found


def continues(passage: Passage, block: Tag) -> bool:
    if is_output(block) or is_output(passage[0]) or block.select("img"):
        return False
    if block.name == "details":
        return True
    if block.name == "p":  # as in "where σ is the sigmoid", after a formula
        return passage[-1].name != "p" and block.text[:1].islower()
    return passage[-1].name == "p"


def blocks_under(heading: Tag) -> Iterator[Tag]:
    """What stands between this heading and the next, with each code cell cut down to its result."""
    for block in heading.find_next_siblings():
        classes = block.get_attribute_list("class")
        if "cell" not in classes:
            if block.name not in ("section", "hr") and (block.text.strip() or block.select("img")):
                yield block
            continue
        if "tag_slide" in classes:
            yield from block.select(".cell_input pre")
        if "tag_no-slide" in classes:
            continue
        results = list(block.select(".cell_output img, .cell_output table"))
        # Printed text counts as a result only where the lesson asks about it.
        around = block.find_previous_sibling(), block.find_next_sibling()
        is_asked_about = any(re.match("Predict|What to", bold_opening(it)) for it in around)
        if not results and (is_asked_about or "tag_slide" in classes):
            is_exercise = "NotImplementedError" in block.text
            results = [] if is_exercise else block.select(".cell_output pre")
        for result in results:
            yield result.wrap(Tag(name="figure"))


def kind_of(passage: Passage) -> str:
    opening = bold_opening(passage[0])
    if is_output(passage[0]) or passage[0].select("img"):
        return "output"
    is_quiz = passage[-1].name == "details" and not opening.startswith("Exercise")
    return "quiz" if is_quiz else "text"


def is_output(block: Tag) -> bool:
    return block.name == "figure"


def is_prose(block: Tag) -> bool:
    return block.name == "p" and not block.select("img")


def bold_opening(block: Tag | None) -> str:
    first = block.contents[0] if block and block.name == "p" and block.contents else None
    return first.text if isinstance(first, Tag) and first.name == "strong" else ""


def length(blocks: list[Tag]) -> float:
    """About how many lines the blocks take, with some room for opening a folded one."""

    def lines(block: Tag) -> float:
        if block.select('math[display="block"]'):
            return 2.5
        parts = block.select("p, tr") if not block.select("table") else block.select("tr")
        code = sum(pre.text.count("\n") for pre in block.select("pre"))
        return 0.5 + 0.75 * code + sum(1 + len(it.text) // LINE for it in parts or [block])

    folded = [lines(block) for block in blocks if block.name == "details"]
    shown = sum(lines(block) for block in blocks if block.name != "details")
    return shown + len(folded) + max(folded, default=0) / 2

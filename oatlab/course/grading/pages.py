"""The web pages: an overview, a marking page for each question, and each student's feedback.

Each is one file that needs no server and fetches nothing.
"""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from oatlab.course.grading import marks, sheets
from oatlab.course.grading.pooling import Pool
from oatlab.course.grading.rendering import to_html
from oatlab.course.grading.work import MISSING, Work
from oatlab.course.marking import Answer, Scheme
from oatlab.files import write_text

_TEMPLATES = Path(__file__).parent / "templates"
_LONGEST = 30_000  # characters of an answer
# These are among the answer's figures, which are shown below its text.
_EMBEDDED = re.compile(
    r"!\[[^\]\n]{0,200}\]\((?:attachment:|data:image/(?:png|jpeg|gif))[^()]*\)"
    r"|<img [^<>]{0,200}(?:attachment:|data:image/(?:png|jpeg|gif))[^<>]*>"
)
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # on Windows


def feedback_names(works: list[Work]) -> dict[str, str]:
    """A file for each student that has anything to read, which every system can tell apart."""
    names = {}
    taken: set[str] = set()
    for work in works:
        id_ = work.student.id
        stem = re.sub(r"[^\w@-]+", "_", id_)[:50].strip("_-")
        if stem != id_ or stem.casefold() in taken or _RESERVED.fullmatch(stem):
            stem += "_" + hashlib.sha256(id_.encode()).hexdigest()[:6]
        taken.add(stem.casefold())
        if work.status != MISSING or work.entered:
            names[id_] = f"feedback/{stem}.html"
    return names


def write_pages(
    out: Path, works: list[Work], scheme: Scheme, pool: Pool | None, pictures: dict[str, str]
) -> list[str]:
    """Write them all, and return their names. `pictures` are the master's attachments."""
    loader = jinja2.FileSystemLoader(_TEMPLATES)
    engine = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    engine.trim_blocks = engine.lstrip_blocks = True
    engine.filters |= {
        "answer": _answer,
        "hint": _hint,
        "markdown": lambda text: to_html(text, pictures),
        "number": sheets.number,
        "picture": _picture,
    }
    script = (_TEMPLATES / "marking.js").read_text(encoding="utf-8")
    feedback = feedback_names(works)
    shared = {
        "scheme": scheme,
        "works": works,
        "feedback": feedback,
        "out_of": sum(part.points for part in scheme.parts),
        "answered": {p.id: [e for e in works if p.id in e.answers] for p in scheme.parts},
        "pool": pool,
        "table": pool.table() if pool else [],
        "fingerprint": marks.fingerprint,
        "marks_version": marks.VERSION,
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    written = []

    def write(name: str, template: str, **values: Any) -> None:
        (out / name).parent.mkdir(exist_ok=True)
        write_text(out / name, engine.get_template(template).render(**shared, **values))
        written.append(name)

    write("index.html", "index.html")
    for part in scheme.parts:
        if part.kind == "written":
            write(f"questions/{part.id}.html", "question.html", part=part)
    for work in works:
        if work.student.id in feedback:
            write(feedback[work.student.id], "feedback.html", work=work)
    if pool:
        write("class-results.html", "class-results.html", histogram=pool.picture())
    return written


def _answer(answer: Answer) -> Markup:
    text = _EMBEDDED.sub("", answer.text)
    shown = to_html(text[:_LONGEST])
    if len(text) > _LONGEST:
        shown += Markup('<p class="notice">The rest of this answer is only in the notebook.</p>')
    pictures = [_picture(figure.data, figure.mime) for figure in answer.figures]
    return shown + Markup().join(pictures)


def _hint(text: str) -> Markup:
    """A hint is plain text, but for `code`."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", Markup.escape(text)))


def _picture(data: bytes, mime: str = "image/png") -> Markup:
    return Markup('<img src="data:{};base64,{}" alt="A figure">').format(
        mime, base64.b64encode(data).decode()
    )

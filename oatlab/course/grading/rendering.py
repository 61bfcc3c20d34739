"""Markdown with maths, as HTML in which nothing that a student wrote can act."""

import html
import re
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

import mistune
from latex2mathml.converter import convert_to_element
from markupsafe import Markup

PICTURE = re.compile(r"data:image/(png|jpeg|gif|webp|svg\+xml);base64,[A-Za-z0-9+/=]+")
_CODE_OR_MATHS = re.compile(
    r"(?P<code>(?P<ticks>`{1,3}).+?(?P=ticks)|\\\$)"
    r"|\$\$(?P<block>.+?)\$\$|\\\\?\[(?P<bracketed>.+?)\\\\?\]"
    r"|(?P<environment>\\begin\{(?P<name>[a-z]+\*?)\}.+?\\end\{(?P=name)\})"
    r"|\$(?P<inline>(?:[^$\\\n]|\\.|\n(?!\n))+)\$|\\\\?\((?P<parenthesised>.+?)\\\\?\)",
    re.DOTALL,
)
_SLOT = re.compile("\ue000(\\d+)\ue001")
_MATHML_ATTRIBUTES = {
    *("display", "displaystyle", "scriptlevel", "mathvariant", "stretchy", "fence", "form"),
    *("accent", "columnalign", "linethickness", "minsize", "maxsize", "movablelimits", "width"),
}


def to_html(text: str, attachments: Mapping[str, str] | None = None) -> Markup:
    """HTML in `text` is shown as typed, and only pictures inside the notebook are drawn."""
    # As in Jupyter, formulas are set aside first, or Markdown would eat their * and _.
    formulas: list[re.Match[str]] = []

    def set_aside(match: re.Match[str]) -> str:
        if match["code"]:
            return match[0]
        formulas.append(match)
        return f"\ue000{len(formulas) - 1}\ue001"

    try:
        marked = _CODE_OR_MATHS.sub(set_aside, text.replace("\ue000", ""))
        renderer = _Renderer(formulas, attachments or {})
        page = str(mistune.create_markdown(renderer=renderer, plugins=["table"])(marked))
        return Markup(_SLOT.sub(lambda slot: html.escape(formulas[int(slot[1])][0]), page))
    except Exception:  # such as a list nested a thousand deep
        return Markup("<pre>{}</pre>").format(text)


class _Renderer(mistune.HTMLRenderer):
    def __init__(self, formulas: list[re.Match[str]], attachments: Mapping[str, str]) -> None:
        super().__init__(escape=True)
        self.formulas, self.attachments = formulas, attachments

    def text(self, text: str) -> str:
        return _SLOT.sub(lambda slot: _typeset(self.formulas[int(slot[1])]), html.escape(text))

    def heading(self, text: str, level: int, **attrs: Any) -> str:
        return f"<p><strong>{text}</strong></p>\n"  # it must not pass for the page's own

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return f"{text} ({html.escape(url)})"

    def image(self, text: str, url: str, title: str | None = None) -> str:
        source = self.attachments.get(url.removeprefix("attachment:"), url)
        if PICTURE.fullmatch(source):
            return f'<img src="{source}" alt="A figure">'
        return f"<em>[a picture that is not in the notebook: {html.escape(url[:200])}]</em>"


def _typeset(formula: re.Match[str]) -> str:
    inline = formula["inline"] or formula["parenthesised"]
    tex = inline or formula["block"] or formula["bracketed"] or formula["environment"]
    tex = re.sub(r"\{(aligned|align|eqnarray\*?|gather(ed|\*)?)\}", "{align*}", tex)
    tex = re.sub(r"\\(begin|end)\{equation\*?\}", "", tex)
    try:
        if re.search(r"\\(def|(re)?newcommand|newenvironment)", tex):
            raise ValueError("a macro may expand without end")
        return _mathml(convert_to_element(tex, display="inline" if inline else "block"))
    except Exception:  # bad TeX
        return f"<code>{html.escape(formula[0])}</code>"


def _mathml(element: Element) -> str:
    """latex2mathml's own output leaves the < in \\text{<b>} as it is, so it is not used."""
    attributes = "".join(
        f' {name}="{html.escape(value)}"'
        for name, value in element.items()
        if name in _MATHML_ATTRIBUTES
    )
    inside = html.escape(html.unescape(element.text or "")) + "".join(map(_mathml, element))
    return f"<{element.tag}{attributes}>{inside}</{element.tag}>"

"""Markdown with maths, as HTML in which nothing that a student wrote can act."""

import contextlib
import html
import re
from collections.abc import Mapping
from typing import Any

import mistune
from markupsafe import Markup
from math_core import LatexError, LatexToMathML

PICTURE = re.compile(r"data:image/(png|jpeg|gif|webp|svg\+xml);base64,[A-Za-z0-9+/=]+")
_CODE_OR_MATHS = re.compile(
    r"(?P<code>(?P<ticks>`{1,3}).+?(?P=ticks)|\\\$|\$\d[^$\n\\^_=<>]*\s(?=\$))"
    r"|\$\$(?P<block>.+?)\$\$|\\\\?\[(?P<bracketed>.+?)\\\\?\]"
    r"|(?P<environment>\\begin\{(?P<name>[a-z]+\*?)\}.+?\\end\{(?P=name)\})"
    # As in Pandoc, a $ before a digit closes no formula, so "$5 and $10" stays as it is.
    r"|\$(?P<inline>(?:[^$\\\n]|\\.|\n(?!\n))+)\$(?!\d)|\\\\?\((?P<parenthesised>.+?)\\\\?\)",
    re.DOTALL,
)
_SLOT = re.compile("\ue000(\\d+)\ue001")
_MATHML = LatexToMathML(macros={"mbox": r"\text{#1}"}, allow_unreliable_rendering=True)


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
        return f"<p><strong>{text}</strong></p>\n"  # it must not look like a page heading

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return f"{text} ({html.escape(url)})"

    def image(self, text: str, url: str, title: str | None = None) -> str:
        source = self.attachments.get(url.removeprefix("attachment:"), url)
        if PICTURE.fullmatch(source):
            return f'<img src="{source}" alt="A figure">'
        return f"<em>[a picture that is not in the notebook: {html.escape(url[:200])}]</em>"


def _typeset(formula: re.Match[str]) -> str:
    """MathML, or the formula as typed if the library cannot set it."""
    inline = formula["inline"] or formula["parenthesised"]
    tex = inline or formula["block"] or formula["bracketed"] or formula["environment"]
    # Jupyter takes these too, and the library has other names for them.
    tex = re.sub(r"\{(split|eqnarray\*?)\}", "{aligned}", tex)
    if r"\tag" in tex and not re.search(r"\\begin\{(align|equation|gather)\*?\}", tex):
        tex = rf"\begin{{equation*}}{tex}\end{{equation*}}"
    # Deep nesting, typed or made by a macro, would overflow the library's stack.
    if len(tex) < 2000 and tex.count("{") < 200 and not re.search(r"\\g?def|command", tex):
        with contextlib.suppress(LatexError):
            return _MATHML.convert_with_local_state(tex, displaystyle=not inline)
    return f"<code>{html.escape(formula[0])}</code>"

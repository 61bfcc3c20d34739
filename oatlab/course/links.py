"""A handout's addresses: where the kit comes from, where it opens on Colab, and its pictures."""

import base64
import mimetypes
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from nbformat import NotebookNode

from oatlab.messages import UserError, warn

BADGE = "https://colab.research.google.com/assets/colab-badge.svg"
_GITHUB = re.compile(
    r"(?:https?://(?:www\.)?github\.com/|github\.com/|git@github\.com:)"
    r"(?P<repository>[\w.-]+/[\w.-]+?)(?:\.git)?(?:/tree/(?P<folder>[^?#]+?))?/?",
    re.ASCII,
)
_PICTURE = re.compile(r"""(!\[[^\]]*\]\(|<img\s[^>]*?\bsrc=["'])([^\s"')]+)""")
_SIBLING = re.compile(r"(?<=\]\()([^\s/:()]+\.ipynb)(?=[#)])")
_CODE = re.compile(r"(```.*?```|`[^`\n]*`)", re.DOTALL)


@dataclass(frozen=True)
class Repository:
    """The GitHub folder that handouts are committed to."""

    name: str  # owner/repository
    folder: str  # the branch, then any path

    @classmethod
    def at(cls, url: str) -> "Repository":
        if not (found := _GITHUB.fullmatch(url.strip())):
            raise UserError(
                "Colab opens notebooks from GitHub only. Give the address of the folder that the "
                "handout will be in: https://github.com/OWNER/REPOSITORY, or the same followed by "
                "/tree/BRANCH/FOLDER."
            )
        return cls(found["repository"], unquote(found["folder"] or "main"))

    def path(self, file: str) -> str:
        return quote(f"{self.name}/blob/{self.folder}/{file}")

    def colab_url(self, file: str) -> str:
        return f"https://colab.research.google.com/github/{self.path(file)}"

    def badge(self, file: str) -> str:
        return f"[![Open in Colab]({BADGE})]({self.colab_url(file)})"

    def link_siblings(self, text: str) -> str:
        """Colab cannot follow a relative link to the next notebook."""
        return _SIBLING.sub(lambda link: self.colab_url(unquote(link[1])), text)


def pip_address(url: str) -> str:
    """`url` as pip wants it. A bare name is refused: on an index it would be someone else's."""
    url = url.strip()
    if not re.fullmatch(r"(git\+)?(https?://[^\s/\[\]]+|file://)/\S+", url):
        raise UserError(
            "The kit's address must be the URL of a Git repository or of a wheel, beginning with "
            "https://. Leave it out to put a copy of the kit inside the handout."
        )
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise UserError(
            "The kit's address holds a user name or token, which every student would see. Use a "
            "public address, or leave it out to put a copy of the kit inside the handout."
        )
    is_file = parts.path.endswith((".whl", ".zip", ".tar.gz"))
    return url if is_file or url.startswith("git+") else f"git+{url}"


def embed_pictures(cell: NotebookNode, folder: Path) -> None:
    """Write a Markdown cell's pictures into its text, from attachments or files in `folder`."""
    attachments = cell.pop("attachments", {})

    def embedded(link: re.Match[str]) -> str:
        name = unquote(link[2])
        if forms := attachments.get(name.removeprefix("attachment:")):
            kind, data = next(iter(forms.items()))
            return f"{link[1]}data:{kind};base64,{''.join(data.split())}"
        if name.startswith(("http:", "https:", "data:", "//")):
            return link[0]
        kind = mimetypes.guess_type(name)[0] or ""
        if not kind.startswith("image/") or not (folder / name).is_file():
            warn(f"The picture {name} is not in {folder}, so the handout will not show it.")
            return link[0]
        data = base64.b64encode((folder / name).read_bytes()).decode()
        return f"{link[1]}data:{kind};base64,{data}"

    pieces = _CODE.split(cell.source)  # Every second one is quoted code.
    pieces[::2] = [_PICTURE.sub(embedded, piece) for piece in pieces[::2]]
    cell.source = "".join(pieces)

"""Captioned images in the panel. They are painted as one picture, which keeps a frame cheap."""

from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from torch import Tensor

SIDE, WIDE, HIGH = 64, 78, 80  # pixels: an image's longer side, and the cell that holds it


class Tiles:
    def __init__(self, axes: Axes, rows: int, columns: int, font: float) -> None:
        self._rows, self._columns = rows, columns
        self._picture = axes.imshow(np.ones((rows * HIGH, columns * WIDE, 3)), interpolation="none")
        axes.set_anchor("SW")
        axes.set_axis_off()
        self._title = axes.set_title(" ", fontsize=min(font, 11), x=0, ha="left", parse_math=False)
        look = {"va": "top", "fontsize": 8.5, "parse_math": False}
        self._captions = [
            axes.text(column * WIDE, row * HIGH + SIDE + 2, "", look)
            for row in range(rows)
            for column in range(columns)
        ]
        self.artists: list[Artist] = [self._picture, self._title, *self._captions]

    def fill(self, title: str, images: Tensor, captions: Sequence[str], colour: str) -> None:
        """`images` are in [0, 1], and fill the cells row by row."""
        height, width = (max(1, SIDE * it // max(images.shape[2:])) for it in images.shape[2:])
        scaled = (255 * F.interpolate(images, (height, width), mode="area")).round().byte()
        picture = np.full((self._rows * HIGH, self._columns * WIDE, 3), 255, np.uint8)
        for place, image in enumerate(scaled.permute(0, 2, 3, 1).numpy()):
            top, left = place // self._columns * HIGH, place % self._columns * WIDE
            picture[top : top + height, left : left + width] = image
        self._picture.set_data(picture)
        self._title.set(text=title, color=colour)
        for text, caption in zip(self._captions, captions, strict=False):
            text.set(text=caption, color=colour, weight="bold" if "✗" in caption else "normal")

"""Repainting a figure quickly: axes, ticks and labels are drawn once and kept as pixels."""

from collections.abc import Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from oatlab.views.style import DRAWING, encode


class Painter:
    """Turns one figure into frames."""

    def __init__(self, figure: Figure) -> None:
        self.figure = figure
        self._canvas = FigureCanvasAgg(figure)
        self._background: Any = None
        self._background_of: tuple[Any, ...] | None = None

    def frame(self, moving: Iterable[Artist] | None = None, caption: str = "") -> bytes:
        """A PNG of the figure. If only the `moving` artists have changed, only they are drawn.

        The background is drawn again when an axis's limits, or the set of moving artists, change.
        """
        with DRAWING:
            if moving is None:
                self._background_of = None
                self._draw()
                return encode(self.figure, caption)
            artists = sorted(moving, key=lambda artist: artist.get_zorder())
            state = (artists, [(axes.get_xlim(), axes.get_ylim()) for axes in self.figure.axes])
            if state != self._background_of:
                self._draw_background(artists)
                self._background_of = state
            self._canvas.restore_region(self._background)
            for artist in artists:
                self.figure.draw_artist(artist)
            return encode(self.figure, caption)

    def _draw_background(self, moving: list[Artist]) -> None:
        if self._background is None:
            self._draw()  # The layout must leave room for the moving artists too.
        shown = [artist for artist in moving if artist.get_visible()]
        titles = [axes.title for axes in self.figure.axes]
        for artist in shown:
            # A hidden title would lose its place above the axes; a transparent one keeps it.
            artist.set(**{"alpha": 0} if artist in titles else {"visible": False})
        self._draw()
        self._background = self._canvas.copy_from_bbox(self.figure.bbox)
        for artist in shown:
            artist.set(**{"alpha": None} if artist in titles else {"visible": True})

    def _draw(self) -> None:
        self._canvas.draw()
        # Laying out is half the cost of a drawing, and axes that shift between frames distract.
        self.figure.set_layout_engine("none")

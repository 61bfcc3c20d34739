"""What becomes of the panel when its page is reloaded.

The new page has the outputs that were last saved. If those hold the panel, and the notebook is
trusted, the panel comes back by itself. If not, the kernel has no way to reach its cell.
"""

import time
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from oatlab.messages import announce
from oatlab.views import frontend
from oatlab.views.pump import Pump

LOADING_SECONDS, ANSWER_SECONDS = 3.0, 7.0


class Reloads:
    """After a new page has connected, finds out whether any page still shows the panel."""

    def __init__(self, pump: Pump, box: Any) -> None:
        self._pump, self._box = pump, box
        self._probe: Any = None
        self._probed_at = 0.0

    def panel_is_lost(self) -> bool:
        if not self._pump.new_pages:
            return False
        connected_at, now = max(self._pump.new_pages.values()), time.monotonic()
        if self._probed_at > connected_at:
            return not self._probe._view_count and now > self._probed_at + ANSWER_SECONDS
        if now > connected_at + LOADING_SECONDS:
            # A page that shows the box will show a new child too, and count that view.
            self._probe, self._probed_at = widgets.Box(_view_count=0), now
            self._box.children += (self._probe,)
        return False

    def show_in_next_cell(self, picture: dict[str, Any], message: str) -> None:
        """Put the picture and the message in the only place where the new page will see them."""
        events = frontend.kernel().shell.events

        def show(*_: object) -> None:
            events.unregister("pre_run_cell", show)
            display(picture, raw=True)
            announce(message)

        self._pump()  # A cell may have been run while the picture was drawn.
        if request := self._pump.new_page_request:
            self._pump.show_under(request, picture, {"text/plain": message})
        else:
            events.register("pre_run_cell", show)

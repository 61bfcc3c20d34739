"""A look at what sourcing kept and what it dropped."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from oatlab.data.fitting import resize
from oatlab.experiments.sourcing import Sourced
from oatlab.views.style import figure

_COLUMNS = 16
_GAP = 2  # pixels


def contact_sheet(sourced: Sourced) -> Figure:
    """Samples from the top of the ranking to the bottom, and the copies over their originals."""
    shape, count = (3, *sourced.images.shape[1:]), 2 * _COLUMNS
    passed_over = torch.ones(len(sourced.pool), dtype=torch.bool)
    passed_over[sourced.kept] = passed_over[sourced.copies] = False
    dropped = passed_over.nonzero()[:, 0]
    scores, few = sourced.log_odds[dropped], min(count, len(dropped))
    bands = {
        "Kept: most surely OOD": sourced.kept[:count],
        "Kept: just above the cut": sourced.kept[-count:],
        "Dropped: just below the cut": dropped[scores.topk(few).indices],
        "Dropped: most like the target": dropped[scores.topk(few, largest=False).indices.flip(0)],
    }
    sheet, axes = figure(len(bands) + 1, size=(10, 8.2))
    for one, (title, rows) in zip(axes, bands.items(), strict=False):
        if len(rows):
            high, low = sourced.log_odds[rows[[0, -1]]].sigmoid().tolist()
            title += f" (OOD confidence {high:.1%} to {low:.1%})"
        _show(one, title, resize(sourced.pool.take(rows), shape))

    copies = resize(sourced.pool.take(sourced.copies[:_COLUMNS]), shape)
    blanks = torch.full((-len(copies) % _COLUMNS, *shape), 255, dtype=torch.uint8)
    pairs = torch.cat([copies, blanks, resize(sourced.originals.images[:_COLUMNS], shape)])
    title = f"Dropped as copies ({len(sourced.copies):,}), each above its target image"
    _show(axes[-1], title, pairs)
    sheet.suptitle(repr(sourced), fontsize=11)
    return sheet


def _show(axes: Axes, title: str, images: Tensor) -> None:
    height, width = images.shape[2] + _GAP, images.shape[3] + _GAP
    grid = np.full((2 * height, _COLUMNS * width, 3), 255, np.uint8)
    for place, image in enumerate(images.permute(0, 2, 3, 1).numpy()):
        top, left = place // _COLUMNS * height, place % _COLUMNS * width
        grid[top : top + height - _GAP, left : left + width - _GAP] = image
    axes.imshow(grid, interpolation="nearest")
    axes.set_title(title if len(images) else f"{title}: none", fontsize=10, loc="left")
    axes.set_axis_off()

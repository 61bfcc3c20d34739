"""What the image notebooks share: a scale, the runs of a table's rows, and rows of pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from torch import Tensor

from oatlab.evaluation import evaluate
from oatlab.experiments import recipe, recorded, start
from oatlab.experiments.runner import Arm
from oatlab.messages import announce
from oatlab.training import Run
from oatlab.views import records, style

__all__ = ["Lesson", "gallery"]


class Lesson:
    """A notebook at one scale: "quick", "class", "colab" or "paper"."""

    def __init__(self, scale: str = "class") -> None:
        recipe("controls", scale)  # refuses an unknown scale
        if scale == "quick":
            announce(
                "The quick scale shows that the code runs. Your own figures will mean nothing."
            )
        self.scale = scale

    def size(self, count: int) -> int:
        """A number of steps or images: as given, but a few at the quick scale."""
        return max(4, min(40, count // 40)) if self.scale == "quick" else count

    def row(self, table: str, name: str, **changes: Any) -> Arm:
        """A row of `oatlab reproduce TABLE`. `changes` are `recipe`'s: settings, or use={...}."""
        return recipe(table, self.scale, rows=[name], **changes).rows[0]

    def run(self, table: str, name: str, seed: int = 0, **changes: Any) -> Run:
        """The row's run. A small one starts afresh each time; a long one resumes from results/."""
        out = "results" if self.scale in ("colab", "paper") else None
        return start(self.row(table, name, **changes), seed, out)

    def beside(self, table: str, runs: Mapping[str, Run], checkpoint: str = "last") -> Figure:
        """Test your runs, by row, as the record's were, and draw them among its seeds."""
        record, yours = recorded(table).select(*runs), {}
        for name, run in runs.items():
            arm = self.row(table, name)
            model = run.best_model() if checkpoint == "best" else run.model
            metrics = ["clean", *arm.attacks]
            assert run.target.test is not None
            options: dict[str, Any] = {"size": arm.test_size, **arm.test}
            report = evaluate(model, run.target.test, arm.attacks, arm.config.eps, **options)
            yours[name] = report.accuracy
            figures = ", ".join(f"{it} {yours[name][it]:.1%}" for it in metrics)
            announce(f"Your {record.label(name)}: {figures}")
            if not run.finished:
                announce(f"It stopped at step {run.steps_done:,}, unlike the recorded runs.")
        if self.scale != "class":
            announce(f"Your runs are at {self.scale} scale, and the recorded ones at class scale.")
        return records.levels(record, metrics, checkpoint, yours)


def gallery(
    rows: Mapping[str, Tensor], captions: Mapping[str, Sequence[str]] | None = None
) -> Figure:
    """A labelled row of pictures for each batch, which is uint8 or in [0, 1]."""
    count, captions = max(map(len, rows.values())), captions or {}
    size = (min(10, 1.6 + 1.1 * count), 0.2 + 1.05 * len(rows) + 0.25 * len(captions))
    figure, grid = style.figure(len(rows), count, size=size, squeeze=False)
    for line, (name, images) in zip(grid, rows.items(), strict=True):
        pixels = images.detach().cpu().clamp(0, 1) if images.is_floating_point() else images
        for axes in line:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for axes, image in zip(line, pixels, strict=False):
            axes.imshow(image.expand(3, -1, -1).permute(1, 2, 0), interpolation="nearest")
        for axes, caption in zip(line, captions.get(name, ()), strict=False):
            axes.set_title(caption, fontsize=9, parse_math=False)
        line[0].set_ylabel(name, rotation=0, ha="right", va="center", parse_math=False)
    return figure

"""Results that ship with the kit, seed by seed, with where each came from. studies/ makes them."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from oatlab.experiments.comparison import Difference, mean_and_spread, paired_difference, pick
from oatlab.experiments.recipes import is_under
from oatlab.experiments.scales import UNATTACKED
from oatlab.messages import UserError, aligned
from oatlab.models.weights import read_tensors
from oatlab.training import Config
from oatlab.training.folder import check_format
from oatlab.training.inputs import network_of

FOLDER = Path(__file__).parent / "shipped"
RECORD_FORMAT = 1
MODELS = {"baseline": "pgd", "oat": "oat"}  # and the row of "controls" that each comes from


def recorded(name: str) -> "Record":
    """One of the kit's recorded experiments, such as "controls" or "table1". Nothing is trained."""
    return read_record(pick("record", name, {f.stem: f for f in sorted(FOLDER.glob("*.json"))}))


def recorded_model(name: str) -> nn.Module:
    """The "baseline" or the "oat" CIFAR-10 model: seed 0 of `recorded("controls")`, last step."""
    config = recorded("controls").config(pick("recorded model", name, MODELS))
    model = network_of(config, 10, (3, 32, 32))
    model.load_state_dict(read_tensors(FOLDER / f"{name}.pt"))
    return model.eval()


def read_record(file: Path) -> "Record":
    stored = json.loads(file.read_text(encoding="utf-8"))
    check_format(file, stored, RECORD_FORMAT)
    return Record(*(stored[key] for key in ("name", "title", "command", "notes", "rows")))


@dataclass(frozen=True, repr=False)
class Record:
    """Rows of runs. Showing one gives its table; docs/records.md describes what it holds."""

    name: str
    title: str
    command: str
    notes: list[str]
    rows: dict[str, dict[str, Any]]

    def values(self, row: str, metric: str = "worst", checkpoint: str = "last") -> list[float]:
        """One figure a seed, as a fraction."""
        return list(self._by_seed(row, metric, checkpoint).values())

    def mean(self, row: str, metric: str = "worst", checkpoint: str = "last") -> float:
        return statistics.mean(self.values(row, metric, checkpoint))

    def difference(
        self, row: str, metric: str = "worst", checkpoint: str = "last", against: str | None = None
    ) -> Difference:
        """`row` less `against`, seed by seed. By default that is the same run without the idea."""
        other = against or self._row(row)["against"]
        if other is None:
            raise UserError(f"{row} is a baseline. Name a row to compare it with, as against=.")
        return paired_difference(*self.paired([(row, metric), (other, metric)], checkpoint))

    def paired(self, figures: Sequence[tuple[str, str]], checkpoint: str) -> list[list[float]]:
        """The values of each (row, metric), on the seeds that all of them have."""
        each = [self._by_seed(row, metric, checkpoint) for row, metric in figures]
        if not (seeds := [seed for seed in each[0] if all(seed in it for it in each)]):
            rows = " and ".join(row for row, _ in figures)
            raise UserError(f"{rows} have no seed in common. Compare their means instead.")
        return [[values[seed] for seed in seeds] for values in each]

    def paper_gain(self, row: str, metric: str) -> float | None:
        """The same difference between the paper's figures, if it gives both."""
        pair = [self._row(name)["paper"] for name in (row, self._row(row)["against"] or row)]
        for name, sign in ((metric, 1), ("error" if metric == "clean" else metric, -1)):
            if all(name in figures for figures in pair):
                return sign * (pair[0][name] - pair[1][name])
        return None

    def config(self, row: str) -> Config:
        return Config(**self._row(row)["config"])

    def curves(self, row: str) -> list[dict[str, list[float]]]:
        """For each seed, its validation: step, clean, train, and robust where it attacks."""
        return [run["curves"] for run in self._row(row)["runs"]]

    def metrics(self, row: str, checkpoint: str = "last") -> list[str]:
        """What every seed of the row has."""
        each = list(self._figures(row, checkpoint).values())
        return [name for name in each[0] if all(name in values for values in each)]

    def select(self, *rows: str) -> "Record":
        """The rows with those names, or under those prefixes, and what they are compared with."""
        kept: set[str] = set()
        for wanted in rows:
            names = [name for name in self.rows if is_under(name, wanted)]
            kept |= {*names, *(self._row(name)["against"] for name in names or [wanted])}
        chosen = {name: row for name, row in self.rows.items() if name in kept}
        return Record(self.name, self.title, self.command, self.notes, chosen)

    @property
    def seeds(self) -> list[int]:
        return sorted({run["seed"] for row in self.rows.values() for run in row["runs"]})

    @property
    def provenance(self) -> str:
        runs = [run for row in self.rows.values() for run in row["runs"]]
        commits, machines = (sorted({run[key] for run in runs}) for key in ("commit", "hardware"))
        return f"Recorded by `{self.command}` at {', '.join(commits)}, on {'; '.join(machines)}."

    def table(self, checkpoint: str = "last", gain: str | None = None) -> "Table":
        """Every metric at one checkpoint, and each row's paired gain in the metric `gain`."""
        found = dict.fromkeys(m for row in self.rows for m in self.metrics(row, checkpoint))
        attacked = any(m not in (*UNATTACKED, "worst") for m in found)
        gain = gain or ("worst" if attacked else "clean")
        metrics = [m for m in found if m == gain or m not in ("worst", "error")]
        lines = [["Row", "N", "Seeds", *metrics, f"Gain in {gain} (95% interval)"]]
        for name, row in self.rows.items():
            has = self.metrics(name, checkpoint)
            cells = [
                mean_and_spread(self.values(name, m, checkpoint)) if m in has else "–"
                for m in metrics
            ]
            other = row["against"]
            paired = other in self.rows and gain in has and gain in self.metrics(other, checkpoint)
            lead = (
                f"{self.difference(name, gain, checkpoint)} over {other.rpartition('/')[2]}"
                if paired
                else ""
            )
            lines.append([name, f"{row['train_size']:,}", str(len(row["runs"])), *cells, lead])
        title = f"{self.title}. Recorded, {checkpoint} checkpoint, in %, mean ± s.d. over seeds."
        return Table(title, lines, f"{self._tested_on(metrics)} {self.provenance}")

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_markdown_(self) -> str:
        return self.table()._repr_markdown_()

    def _tested_on(self, metrics: list[str]) -> str:
        def sizes(key: str) -> str:
            return " or ".join({f"{row[key]:,}": 0 for row in self.rows.values() if row[key]})

        fewer = f", and aa on {sizes('aa_size')} of them, so its level differs by chance too"
        return f"Tested on {sizes('test_size')} images{fewer * ('aa' in metrics)}."

    def _row(self, name: str) -> dict[str, Any]:
        return pick("row", name, self.rows)

    def _by_seed(self, row: str, metric: str, checkpoint: str) -> dict[int, float]:
        pick("metric", metric, dict.fromkeys(self.metrics(row, checkpoint)))
        return {seed: values[metric] for seed, values in self._figures(row, checkpoint).items()}

    def _figures(self, name: str, checkpoint: str) -> dict[int, dict[str, float]]:
        row = self._row(name)
        if checkpoint == "chosen":  # whichever of the two the row's tuning picked
            checkpoint = row.get("chosen") or checkpoint
        return {run["seed"]: pick("checkpoint", checkpoint, run["values"]) for run in row["runs"]}


@dataclass(frozen=True, repr=False)
class Table:
    """Columns in a terminal, and Markdown in a notebook. The first line is the header."""

    title: str
    lines: list[list[str]]
    note: str

    def __repr__(self) -> str:
        return "\n".join([self.title, *aligned(self.lines), self.note])

    def markdown(self) -> str:
        header, *body = (f"| {' | '.join(line)} |" for line in self.lines)
        return "\n".join([header, "|:--" * len(self.lines[0]) + "|", *body])

    def _repr_markdown_(self) -> str:
        return f"**{self.title}**\n\n{self.markdown()}\n\n<small>{self.note}</small>"

"""`Record`: what an experiment gave, arm by arm and seed by seed. Some ship with the kit."""

import json
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from scipy import stats
from torch import nn

from oatlab.experiments.paper import TABLES
from oatlab.messages import UserError
from oatlab.models.weights import read_tensors
from oatlab.tables import Table
from oatlab.training import Config
from oatlab.training.folder import check_format
from oatlab.training.inputs import network_of

FOLDER = Path(__file__).parent / "shipped"
RECORD_FORMAT = 1
MODELS = {"baseline": "pgd", "oat": "oat"}  # and the arm of "controls" that each comes from


def recorded(name: str) -> "Record":
    """One of the kit's recorded experiments, such as "biased" or "table1". Nothing is trained."""
    return read_record(_shipped("record", name, ".json"))


def recorded_model(name: str) -> nn.Module:
    """The "baseline" or the "oat" CIFAR-10 model: seed 0 of `recorded("controls")`, last step."""
    weights = read_tensors(_shipped("recorded model", name, ".pt"), own=True)
    model = network_of(recorded("controls").config(MODELS[name]), 10, (3, 32, 32))
    model.load_state_dict(weights)
    return model.eval()


def _shipped(kind: str, name: str, suffix: str) -> Path:
    files = {file.stem: file for file in sorted(FOLDER.glob(f"*{suffix}"))}
    if name not in files and FOLDER.parents[2].name.startswith("oatlab-kit-"):
        raise UserError(
            f"This handout does not carry the {kind} {name!r}. Ask your instructor to write it "
            "again from a notebook that has this line, or with --kit-url."
        )
    return pick(kind, name, files)


def read_record(file: Path) -> "Record":
    stored = json.loads(file.read_text(encoding="utf-8"))
    check_format(file, stored, RECORD_FORMAT)
    return Record(*(stored[key] for key in ("name", "title", "command", "notes", "rows")))


class Difference(NamedTuple):
    """The mean over seeds of a paired difference, and its 95% interval (Student's t)."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        interval = f"{100 * self.low:+.1f} to {100 * self.high:+.1f}"
        return f"{100 * self.mean:+.1f} ({'one seed' if math.isinf(self.low) else interval})"


def paired_difference(ours: Sequence[float], theirs: Sequence[float]) -> Difference:
    gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
    mean, half = statistics.mean(gaps), math.inf
    if len(gaps) > 1:
        half = float(stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps))
    return Difference(mean, mean - half, mean + half)


def mean_and_spread(values: Sequence[float]) -> str:
    """In percent, with the standard deviation over seeds if there are several."""
    spread = f" ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{100 * statistics.mean(values):.1f}{spread}"


@dataclass(repr=False)
class Record:
    """`frame()` has the figures, and `rows` where they came from. Showing it gives its table."""

    name: str
    title: str
    command: str = ""  # that made it, if it ships with the kit
    notes: list[str] = field(default_factory=list)
    rows: dict[str, dict[str, Any]] = field(default_factory=dict)  # by arm

    def add(self, arm: str, of_arm: dict[str, Any], of_seed: dict[str, Any]) -> None:
        """Take in one run, in place of an earlier one of the same arm and seed."""
        runs = {run["seed"]: run for run in self.rows.get(arm, {}).get("runs", ())}
        runs[of_seed["seed"]] = of_seed
        self.rows[arm] = {**of_arm, "runs": list(runs.values())}

    def frame(self) -> pd.DataFrame:
        """A line a figure: arm, seed, checkpoint, metric, and value as a fraction."""
        lines = [
            (arm, run["seed"], checkpoint, metric, value)
            for arm, row in self.rows.items()
            for run in row["runs"]
            for checkpoint, values in run["values"].items()
            for metric, value in values.items()
        ]
        return pd.DataFrame(lines, columns=["arm", "seed", "checkpoint", "metric", "value"])

    def values(self, row: str, metric: str = "worst", checkpoint: str = "last") -> list[float]:
        """One figure a seed, as a fraction."""
        return self._by_seed(row, metric, checkpoint).tolist()

    def mean(self, row: str, metric: str = "worst", checkpoint: str = "last") -> float:
        return statistics.mean(self.values(row, metric, checkpoint))

    def difference(
        self, row: str, metric: str = "worst", checkpoint: str = "last", against: str | None = None
    ) -> Difference:
        """`row` less `against`, seed by seed. By default that is the arm's baseline."""
        other = against or self._row(row)["against"]
        if other is None:
            raise UserError(f"{row} is a baseline. Name an arm to compare it with, as against=.")
        return paired_difference(*self.paired([(row, metric), (other, metric)], checkpoint))

    def paired(self, figures: Sequence[tuple[str, str]], checkpoint: str) -> list[list[float]]:
        """The values of each (arm, metric), on the seeds that all of them have."""
        each = [self._by_seed(arm, metric, checkpoint) for arm, metric in figures]
        shared = pd.concat(each, axis=1, join="inner")
        if shared.empty:
            arms = " and ".join(arm for arm, _ in figures)
            raise UserError(f"{arms} have no seed in common. Compare their means instead.")
        return shared.to_numpy().T.tolist()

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
        """What every seed of the arm has."""
        each = list(self._figures(row, checkpoint).values())
        return [name for name in each[0] if all(name in values for values in each)]

    def select(self, *rows: str) -> "Record":
        """The arms with those names, or under those prefixes, and what they are compared with."""
        kept: set[str] = set()
        for wanted in rows:
            names = [name for name in self.rows if name == wanted or is_under(name, wanted)]
            kept |= {*names, *(self._row(name)["against"] for name in names or [wanted])}
        return replace(self, rows={name: row for name, row in self.rows.items() if name in kept})

    def label(self, arm: str) -> str:
        """A recipe names an arm after the paper's data. Its label says what was really used."""
        row = self._row(arm)
        if self.name not in TABLES:
            return arm
        used = {
            r"(?<=/)(?:n\d+|full)(?=/)": f"{row['train_size']:,} images",
            r"(?<=/)\d+k(?=/)": f"{row['config']['unlabelled_size'] or 0:,} unlabelled",
            r"(?<=imagenette)\d+|(?<=imagewoof)\d+": f" {row.get('pixels', 32)} px",
            r"80m-ti|imgnet990|places365|visda17|simpsons|fashion|svhn": Path(
                row["ood"] or ""
            ).name,
        }
        for pattern, text in used.items():
            arm = text.join(re.split(pattern, arm))
        return arm

    @property
    def seeds(self) -> list[int]:
        return sorted({run["seed"] for row in self.rows.values() for run in row["runs"]})

    @property
    def provenance(self) -> str:
        runs = [run for row in self.rows.values() for run in row["runs"]]
        machines = "; ".join(sorted({run["hardware"] for run in runs}))
        if not self.command:
            return f"Run on {machines}."
        commits = ", ".join(sorted({run["commit"] for run in runs}))
        return f"Recorded by `{self.command}` at {commits}, on {machines}."

    def shown_metrics(self, checkpoint: str = "last") -> list[str]:
        """All but those that repeat another."""
        found = dict.fromkeys(m for arm in self.rows for m in self.metrics(arm, checkpoint))
        return [metric for metric in found if metric not in ("worst", "error")]

    def table(
        self,
        checkpoint: str = "last",
        gain: str | None = None,
        *,
        metrics: Sequence[str] | None = None,
        paper: bool = False,
    ) -> Table:
        """`metrics` at one checkpoint, and each arm's paired gain in the metric `gain`.

        With `paper`, the paper's figures stand beside ours, in brackets.
        """
        shown = self.shown_metrics(checkpoint)
        attacked = any(re.match(r"pg|cw|aa|fgsm", metric) for metric in shown)
        gain = gain or ("worst" if attacked else "clean")
        columns = list(metrics or dict.fromkeys([*shown, gain]))
        lines = [["Arm", "N", "Seeds", *columns, f"Gain in {gain} (95% interval)"]]
        for arm, row in self.rows.items():
            counts = f"{row['train_size']:,}", str(len(row["runs"]))
            cells = [self._cell(arm, metric, checkpoint, paper) for metric in columns]
            lines.append([self.label(arm), *counts, *cells, self._gain(arm, gain, checkpoint)])
        if not any(line[-1] for line in lines[1:]):
            lines = [line[:-1] for line in lines]
        kind = "Recorded, " if self.command else "At the "
        title = f"{self.title}. {kind}{checkpoint} checkpoint, in %, mean ± s.d. over seeds."
        return Table(title, lines, f"{self._tested_on(columns)} {self.provenance}")

    def plot(self, metrics: Sequence[str] | None = None, checkpoint: str = "last") -> Any:
        """A matplotlib `Figure` with every seed of every arm."""
        from oatlab.views.records import levels

        return levels(self, metrics or self.shown_metrics(checkpoint)[:4], checkpoint)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._tables()))

    def _repr_markdown_(self) -> str:
        return "\n\n".join(table._repr_markdown_() for table in self._tables())

    def _tables(self) -> list[Table]:
        """For an experiment run here, the best checkpoint too, if validation chose one."""
        validated = any(curves["step"] for arm in self.rows for curves in self.curves(arm))
        checkpoints = ["last", "best"] if validated and not self.command else ["last"]
        return [self.table(checkpoint) for checkpoint in checkpoints]

    def _cell(self, arm: str, metric: str, checkpoint: str, with_paper: bool) -> str:
        has = metric in self.metrics(arm, checkpoint)
        ours = mean_and_spread(self.values(arm, metric, checkpoint)) if has else "–"
        theirs = self.rows[arm]["paper"].get(metric) if with_paper else None
        return ours if theirs is None else f"{ours} [{100 * theirs:.2f}]"

    def _gain(self, arm: str, metric: str, checkpoint: str) -> str:
        other = self.rows[arm]["against"]
        if other == arm or other not in self.rows:
            return ""
        if not all(metric in self.metrics(each, checkpoint) for each in (arm, other)):
            return ""
        return f"{self.difference(arm, metric, checkpoint)} over {other.rpartition('/')[2]}"

    def _tested_on(self, metrics: list[str]) -> str:
        def sizes(key: str) -> str:
            return " or ".join({f"{row[key]:,}": 0 for row in self.rows.values() if row[key]})

        if "aa" in metrics and sizes("aa_size"):
            fewer = f"aa on {sizes('aa_size')} of them, so its level differs by chance too"
            return f"Tested on {sizes('test_size')} images, and {fewer}."
        return f"Tested on {sizes('test_size')} images."

    def _row(self, arm: str) -> dict[str, Any]:
        return pick("arm", arm, self.rows)

    def _by_seed(self, arm: str, metric: str, checkpoint: str) -> pd.Series:
        pick("metric", metric, dict.fromkeys(self.metrics(arm, checkpoint)))
        return pd.Series({seed: it[metric] for seed, it in self._figures(arm, checkpoint).items()})

    def _figures(self, arm: str, checkpoint: str) -> dict[int, dict[str, float]]:
        row = self._row(arm)
        if checkpoint == "chosen":  # whichever of the two the arm's tuning picked
            checkpoint = row.get("chosen") or checkpoint
        return {run["seed"]: pick("checkpoint", checkpoint, run["values"]) for run in row["runs"]}


def is_under(name: str, wanted: str) -> bool:
    """Whether `wanted` names this arm, or a group that it is in."""
    return f"{name}/".startswith(f"{wanted.lower().rstrip('/')}/")


def pick(kind: str, name: str, choices: Mapping[str, Any]) -> Any:
    if name not in choices:
        raise UserError(f"There is no {kind} {name!r}. Choose from {', '.join(choices)}.")
    return choices[name]

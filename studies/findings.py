"""The tables of the claims page that are not the paper's: the search, and the two open problems."""

from oatlab import recorded
from oatlab.experiments.ranking import CHOOSE_ON, REPORT_ON, agreement, sources
from oatlab.tables import Table
from studies.scores import RIVALS, SCORES


def markdown(lines: list[list[str]]) -> str:
    return Table("", lines, "").markdown()


def against_rivals(name: str, metric: str) -> str:
    record = recorded(name)
    lines = [["Family", "Its tuning chose", "Accuracy", "OAT's lead (95% interval)"]]
    for row, note in zip(record.rows, record.notes, strict=True):
        lead = "" if row == "oat" else str(record.difference("oat", metric, "chosen", row))
        level = f"{100 * record.mean(row, metric, 'chosen'):.1f}"
        lines.append([row, note.rpartition("/")[2], level, lead])
    return markdown(lines)


def correlations() -> str:
    record, planted = recorded("scores"), recorded("scores-planted")
    columns = {
        target + ", real sources" * real: sources(record, target, real)
        for target in (CHOOSE_ON, REPORT_ON)
        for real in (False, True)
    }
    lines = [["Score", "planted", *columns]]
    for name, score in SCORES.items():
        known = agreement(planted, name, sources(planted, "planted")).value
        cells = [str(agreement(record, name, rows)) for rows in columns.values()]
        lines.append([name + " (rival)" * (score in RIVALS), f"{known:.2f}", *cells])
    return markdown(lines)


def by_source() -> str:
    record, targets = recorded("scores"), (CHOOSE_ON, REPORT_ON)
    lines = [["Source", *(f"{target}: {it}" for target in targets for it in ("alignment", "gain"))]]
    for rows in zip(*(sources(record, target) for target in targets), strict=True):
        lines.append([record.rows[rows[0]]["ood"]])
        for row in rows:
            lines[-1] += [
                f"{record.mean(row, 'alignment', 'extras'):.2f}",
                str(record.difference(row)),
            ]
    return markdown(lines)


def blocks() -> dict[str, str]:
    return {
        "search, OAT-A": against_rivals("confirm-a", "aa"),
        "search, OAT-S": against_rivals("confirm-s", "clean"),
        "correlations": correlations(),
        "by source": by_source(),
        "selection": recorded("selection").table().markdown(),
        "ideas": recorded("ideas").table().markdown(),
        "ideas, confirmed": recorded("ideas-confirm").table(gain="aa").markdown(),
    }

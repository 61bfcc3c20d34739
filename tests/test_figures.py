"""Each figure in the docs and the notebooks' prose is tied to where it comes from.

A quote below is a phrase of a page, with its figures filled in from a record, the paper, the theory
or the code. The phrase must be on the page, and the page may hold no figure outside its quotes.
"""

import math
import re

import prose
import pytest
from scipy import optimize, stats

import oatlab
from oatlab.evaluation.threats import parse
from oatlab.experiments import agreement, recipe
from oatlab.experiments.near_duplicates import THRESHOLD
from oatlab.theory import AdversarialModel, StandardModel, verdict
from oatlab.views.curves import POINTS
from studies import claims, search

# Not measurements: conventions, aims, limits, versions, and values to try.
STATED = {
    "*": ["95%"],
    "docs/assignments.md": ["worth 100 points"],
    "docs/claims.md": ["aim was 2 points", "aim of 0.8", "aim was 1 point"],
    "docs/data.md": ["25% to 100% of the largest", "over 200 times its size"],
    "docs/evaluation.md": ["15 points above"],
    "docs/grading.md": ["50 ms apart", "3 GB or more", "version 7.0"],
    "docs/install.md": [
        "Python, 3.10",
        "about 6 GB",
        "3.10 to 3.12",
        "and 3.13)",
        "(3.10 and 3.12)",
    ],
    "docs/protocol.md": ["aim is 2 points", "aim is 0.8", "aim is 1 point"],
    "docs/recipes.md": ["sustains 10 TFLOP", "at 4 TFLOP"],
    "docs/theory.md": ["and 3.1", "t = 0.5", "Within 5%", "v = 0.1"],
    "docs/training.md": ["2.5·ε/steps", "×0.1 at each"],
    "notebooks/01": ["crosses 50%"],
    "notebooks/02": ["to 0.2", "under 5%", "to 0.1"],
    "notebooks/03": ["to 0.8"],
    "notebooks/04": ["Chance is 25%"],
    "notebooks/06": ["Guessing gives 50%"],
    "notebooks/09": ["Chance is 10%"],
    "notebooks/10": ["T + 1 times"],
    "notebooks/11": ["guessing gives 25%", "aim is 0.8"],
    "notebooks/12": ["aims for 1 point"],
}


def gain(name, row, metric="clean", checkpoint="last", against=None):
    return str(oatlab.recorded(name).difference(row, metric, checkpoint, against))


def points(name, row, metric, checkpoint):
    return f"{100 * oatlab.recorded(name).difference(row, metric, checkpoint).mean:.1f} points"


def paper_row(table, row):
    return recipe(table, "paper", rows=[row]).rows[0]


def edge(theorem, model_at, low, high):
    """Where a theorem's verdict changes."""
    return optimize.bisect(
        lambda x: verdict(theorem, model_at(x)).holds - 0.5, low, high, xtol=1e-3
    )


def grading_minutes():
    output = (prose.ROOT / "benchmarks/recorded/grading.txt").read_text(encoding="utf-8")
    for seconds in re.findall(r"^assignment\d +(\d+) +(\d+) +(\d+)", output, re.M):
        yield " | ".join(f"{int(each) / 60:.1f}" for each in seconds)


def from_the_code():
    config, trades = oatlab.Config(), paper_row("table1", "cifar10/trades").setup
    first, second = trades.config.milestones
    attacks = [parse(name, 8 / 255, None, 1).attack for name in ("pg-trades", "pg-rst")]
    accuracy = paper_row("table3", "cifar100/full/oat-80m-ti").paper["clean"]
    error = paper_row("table9", "cifar100/oat-80m-ti").paper["error"]
    return {
        "docs/evaluation.md": [f"ε = {a.eps}, {a.steps} steps of {a.step_size}" for a in attacks],
        "docs/grading.md": list(grading_minutes()),
        "docs/panel.md": [f"at most {POINTS} points"],
        "docs/recipes.md": [
            f"ε = {trades.config.eps} and",
            f"decay at {first:.0%} and {second:.0%}",
            f"steps of {trades.step_size}",
            f"{accuracy:.2%} accuracy in Table 3 and {error:.2%} error",
        ],
        "docs/sourcing.md": [f"correlates at {THRESHOLD} or more"],
        "docs/training.md": [
            f"| {config.alpha:g}, {config.gamma}, {config.beta:g} |",
            f"| {config.learning_rate}, |",
            f"| {config.momentum}, off",
        ],
    }


def from_the_theory():
    weak, standard = AdversarialModel(eta=1, lam=0.5), StandardModel().exact()
    margin = edge(2, lambda x: AdversarialModel(eta=x - 0.5, lam=0.5, w1=0, d=20), 1, 9)
    with_w1 = edge(3, lambda x: AdversarialModel(eta=x - 1, lam=0.5, w1=1, v=0.1, d=20), 2, 9)
    fourth, fifth = (edge(n, lambda x: StandardModel(sigma1=x), 0.05, 2) for n in (4, 5))
    return {
        "docs/theory.md": [
            f"η + λ > {margin:.1f}",
            f"η + λ(1 + w1) > {with_w1:.1f}",
            f"σ1 < {fourth:.1f},",
            f"σ1 < {fifth:.1f},",
        ],
        "notebooks/01": [f"right {stats.norm.cdf(0.2):.0%} of the time"],
        "notebooks/02": [
            f"it is {weak.exact().grad_nonrobust:.2f}, where the paper has "
            f"{weak.paper().grad_nonrobust:.2f}"
        ],
        "notebooks/03": [
            f"settles at {standard.grad_desirable:.4f}",
            f"{round(standard.grad_undesirable / standard.grad_desirable, -2):.0f} times",
        ],
    }


def papers(name, row, metric, against):
    ours, theirs = (paper_row(name, each).paper[metric] for each in (row, against))
    return f"{100 * (ours - theirs):+.1f}"


def from_the_paper():
    pgd, cw, aa = (
        papers("table1", "cifar10/oat-pgd", it, "cifar10/pgd") for it in ("pgd100", "cw100", "aa")
    )
    dogs = [
        papers("table6", "imagewoof64/oat-imgnet990", it, "imagewoof64/pgd")
        for it in ("pgd20", "cw20", "clean")
    ]
    few = papers("table3", "cifar10/n2500/oat-80m-ti", "clean", "cifar10/n2500/standard")
    few_dogs = papers(
        "table7", "imagewoof64/n100/oat-imgnet990", "clean", "imagewoof64/n100/standard"
    )
    largest = papers("table1", "imagenette64/oat-pgd", "cw100", "imagenette64/pgd")
    return {
        "notebooks/05": [f"2,500 images, is {few}"],
        "notebooks/06": [f"{pgd} under PGD, {cw} under CW and {aa} under AutoAttack"],
        "notebooks/12": [f"{pgd} points under PGD, but {cw} under CW and {aa} under AutoAttack"],
        "notebooks/09": [
            f"{dogs[0]} points under PGD, {dogs[1]} under CW), and pays {dogs[2][1:]} points",
            f"its largest, {largest} under CW",
            f"the paper has {few_dogs}",
        ],
    }


def from_the_records():
    last, best = (points("controls", "oat", "worst", checkpoint) for checkpoint in ("last", "best"))
    flattery = next(claim for claim in claims.with_an_attacker() if "larger under" in claim.text)
    under_aa = [gain("controls", "oat", "aa", checkpoint) for checkpoint in ("last", "best")]
    rivals = [
        gain("controls", "oat", "aa", "best", it) for it in ("label-smoothing", "noise", "alpha0")
    ]
    underfit = gain("capacity", "width4/oat")
    return {
        "README.md": [f"ends {last} more robust than its baseline, and {best} between"],
        "docs/claims.md": [
            f"{under_aa[0]} points at the last step",
            f"{under_aa[1]} between",
            *rivals,
            underfit,
        ],
        "notebooks/00": [f"{last} at the last step, and {best} between the best"],
        "notebooks/05": [gain("table3", "cifar10/n2500/oat-80m-ti"), underfit],
        "notebooks/06": [
            f"under CW is {flattery.ours('last')}",
            f"is {under_aa[1]} points",
            rivals[0],
        ],
        "notebooks/08": [gain("figure1", "a/500k/oat", "pgd100")],
        "notebooks/09": [
            gain("table1", "imagenette64/oat-pgd", "worst", "best"),
            gain("table6", "imagewoof64/oat-imgnet990", "worst", "best"),
            gain("table7", "imagewoof64/n100/oat-imgnet990"),
        ],
    }


def from_the_search():
    setting = search.chosen_setting("a")
    screened, tuned = (search.lead(oatlab.recorded(it), setting) for it in ("screen-a", "tune-a"))
    led = f"led by {100 * screened:.1f} points"
    return {
        "docs/claims.md": [led],
        "notebooks/05": [gain("confirm-s", "oat", "clean", "chosen")],
        "notebooks/06": [
            led,
            f"cut the lead to {100 * tuned:.1f} points",
            gain("confirm-a", "oat", "aa", "chosen"),
        ],
    }


def from_the_open_problems():
    record, planted = oatlab.recorded("scores"), oatlab.recorded("scores-planted")

    def mean(target, real=False):
        return agreement.agreement(record, "alignment", agreement.sources(record, target, real))

    def alone(record, target, real=False):
        each = agreement.by_baseline(record, agreement.sources(record, target, real))
        return f"{min(each):.2f} to {max(each):.2f}"

    cifar, nette = (f"{record.mean(f'{it}/baseline'):.1%}" for it in ("cifar10", "imagenette"))
    both = [f"has {mean('imagenette')}", f"has {mean('imagenette', real=True)}"]
    confirmed = gain("ideas-confirm", "averaged", "aa")
    timed = re.findall(r" ([\d.]+)%$", prose.printed("notebooks/11_*").split("one run")[1], re.M)
    assert len(timed) == 6
    return {
        "docs/claims.md": [
            *both,
            f"{alone(record, 'imagenette')} on Imagenette",
            f"{alone(record, 'imagenette', real=True)} on its real",
            f"it had {alone(planted, 'planted')}",
            f"under {math.ceil(max(map(float, timed)))}% of",
            f"{cifar} on CIFAR-10 and {nette} on",
            confirmed,
        ],
        "notebooks/11": [
            *both,
            f"with {mean('cifar10').value:.2f} on",
            f"{cifar} on CIFAR-10",
            f"{nette} on Imagenette",
            gain("selection", "imagenette/best-scored", "worst"),
        ],
        "notebooks/12": [
            *(gain("ideas", row, "worst") for row in ("averaged", "pgd-averaged")),
            confirmed,
            gain("ideas-confirm", "averaged", "worst"),
        ],
    }


@pytest.fixture(scope="module")
def quotes():
    recorded = [from_the_records(), from_the_search(), from_the_open_problems()]
    return [STATED, from_the_code(), from_the_theory(), from_the_paper(), *recorded]


@pytest.mark.parametrize("page", prose.PAGES)
def test_every_figure_is_tied_to_its_source(page, quotes):
    text = rest = prose.text(page)
    for quote in (q for kind in quotes for key in kind if page.startswith(key) for q in kind[key]):
        assert quote in text
        rest = rest.replace(quote, "…")
    for quote in STATED["*"]:
        rest = rest.replace(quote, "…")
    output = prose.saved(page)
    loose = [
        found for found in prose.FIGURE.finditer(rest) if not prose.rounds_from(found[0], output)
    ]
    assert not [rest[max(0, found.start() - 30) : found.end() + 30] for found in loose]


def test_the_tables_of_claims_are_those_of_the_records():
    page = claims.PAGE.read_text(encoding="utf-8")
    assert claims.filled(page) == page, "Run `python -m studies.claims`."

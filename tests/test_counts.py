"""Each count of 100 or more in the docs and the notebooks' prose is tied to where it comes from.

The sources below are read from the code, the records and the recipes. A page must state all of its
own, and no others but those that its benchmark printed or, in a notebook, that its cells set.
"""

import inspect
import re

import prose
import pytest

import oatlab
from oatlab.data import decoding, imagenet, limits
from oatlab.data.catalogue import CATALOGUE
from oatlab.experiments import paper, recipe
from oatlab.theory import sampling
from studies import bench, ideas, sources

DEFAULT = oatlab.Config()
WHITE = 255  # the largest pixel value
# The paper's Appendix D: ImgNet10's two parts, and how many classes are left beside it.
IMGNET10, OTHER_CLASSES = (9894, 3500), 990


def setup(table, row, scale="class"):
    return recipe(table, scale, rows=[row]).rows[0].setup


def subsets():
    """How many images the recorded runs had of each set."""
    targets = {
        "controls": "pgd",
        "table1": "imagenette64/pgd",
        "table7": "imagewoof64/n100/standard",
    }
    described = [
        oatlab.recorded(name).rows[row]["data"]["target set"] for name, row in targets.items()
    ]
    for name, row in (
        ("table2", "cifar10/oat-svhn"),
        ("table1", "imagenette64/oat-pgd"),
        ("tune-a", "imagenette-n250-w16/oat/cifar100-150"),
    ):
        described.append(oatlab.recorded(name).rows[row]["runs"][0]["ood"])
    return [prose.number(each.split()[0]) for each in described]


def origins():
    usual, colab = (setup("table1", "cifar10/pgd", scale) for scale in ("class", "colab"))
    few, full = (setup("table3", f"cifar10/{size}/standard") for size in ("n2500", "full"))
    papers_few = setup("table3", "cifar10/n2500/standard", "paper").config.train_size
    dogs = [setup("table7", f"imagewoof64/{it}/standard", "paper") for it in ("n100", "n250")]
    fewest, next_fewest = (it.config.train_size for it in dogs)
    large = setup("table7", "imagewoof160/n100/standard", "paper").pixels
    pseudo = setup("figure1", "a/500k/oat").config.unlabelled_size
    long_attack = int(usual.attacks[0].removeprefix("pgd"))
    tested = [usual.test_size, usual.aa_size]
    colab_steps = [
        setup(*row, "colab").config.steps
        for row in [("table3", "cifar10/full/standard"), ("table1", "cifar10/trades")]
    ]
    at_paper_scale = [
        setup("table1", row, "paper").config for row in ("cifar10/trades", "imagenette64/pgd")
    ]
    searched = [oatlab.recorded(f"confirm-{kind}").config("oat").train_size for kind in "as"]
    scored, idea = sources.CONFIG, ideas.CONFIG
    return {
        "README.md": [DEFAULT.train_size],
        "docs/claims.md": [
            *(DEFAULT.train_size, DEFAULT.val_size, *tested, *subsets(), large),
            *(paper.ALL_PSEUDO, pseudo, papers_few, full.config.train_size, *searched),
        ],
        "docs/data.md": [
            *(large, CATALOGUE["places365"].full[0], *IMGNET10, WHITE, decoding._LARGEST_KEPT),
            *(IMGNET10[1] // 10, round(IMGNET10[1] // 10 / imagenet._TEST_FRACTION)),
            limits.MAX_PIXELS // 10**6,
        ],
        "docs/protocol.md": [
            *(bench.HELD_OUT, usual.aa_size, DEFAULT.train_size, scored.train_size, scored.steps),
            *(sources.SCORED, sources.KEPT, sources.KEPT * len(sources.REAL)),
            *(idea.train_size, idea.steps),
        ],
        "docs/ranking.md": [scored.train_size, scored.steps, scored.val_size, sources.SCORED],
        "docs/recipes.md": [
            *(usual.config.train_size, fewest, full.config.train_size, large, full.config.steps),
            *(*colab_steps, colab.config.steps, *tested, colab.test_size, colab.aa_size),
            setup("figure1", "a/500k/oat", "colab").config.train_size,
            *(it.val_size for it in at_paper_scale),
            *(at_paper_scale[0].steps, *IMGNET10, next_fewest, papers_few),
        ],
        "docs/records.md": [large],
        "docs/theory.md": [sampling._MOST_FEATURES - 1],
        "docs/training.md": [DEFAULT.train_size, DEFAULT.steps, DEFAULT.val_size],
        "notebooks/00": [WHITE, DEFAULT.val_size, CATALOGUE["cifar10"].full[0]],
        "notebooks/01": [100, 10_000, 1_000_000],  # values to try
        "notebooks/02": [default_of(oatlab.theory.AdversarialModel.train, "steps")],
        "notebooks/04": [DEFAULT.train_size, 100],  # and a value to try
        "notebooks/05": [few.config.train_size, papers_few, fewest],
        "notebooks/06": [usual.config.train_size, usual.aa_size, long_attack, searched[0]],
        "notebooks/08": [DEFAULT.train_size, pseudo, long_attack],
        "notebooks/09": [large, OTHER_CLASSES, long_attack],
        "notebooks/11": [scored.train_size],
        "notebooks/12": [idea.train_size, idea.steps, usual.test_size],
    }


def default_of(function, argument):
    return inspect.signature(function).parameters[argument].default


def set_by_its_cells(page):
    cells = prose.cells(prose.ROOT / page, "code") if page.endswith("nb") else []
    code = "\n".join(cell.source for cell in cells)
    return {int(number) for number in re.findall(r"(?<![\w.])\d[\d_]*\b(?!\.)", code)}


@pytest.fixture(scope="module")
def by_page():
    return origins()


@pytest.mark.parametrize("page", prose.PAGES)
def test_every_count_is_tied_to_its_source(page, by_page):
    stated = {prose.number(count) for count in prose.COUNT.findall(prose.text(page))}
    its = {count for key in by_page if page.startswith(key) for count in by_page[key]}
    assert its <= stated
    rest = stated - its - set_by_its_cells(page)
    assert not [count for count in rest if not prose.rounds_from(str(count), prose.saved(page))]

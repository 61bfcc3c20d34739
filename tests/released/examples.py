"""One of each kind of object that the released functions give, for the sections of names.txt.

Users meet many of these classes only as results, so the classes may be renamed. What the objects
offer may not.
"""

import functools
import tempfile

import oatlab
from oatlab import theory
from oatlab.course.masters import find_master
from released import inputs


@functools.cache
def example(name):
    return EXAMPLES[name]()


def batch():
    seen = []

    def objective(model, batch, attack):
        seen.append(batch)
        return oatlab.objectives.standard(model, batch, attack)

    oatlab.Run(inputs.CONFIG, inputs.target(), inputs.ood(), objective=objective).step()
    return seen[0]


def outcome():
    plan = oatlab.experiments.recipe(
        "table3", "quick", rows=["cifar10/full/standard"], use={"cifar10": "planted"}, steps=1
    )
    with tempfile.TemporaryDirectory() as folder:
        return oatlab.experiments.reproduce(plan, folder)["cifar10/full/standard"][0]


def sourced():
    from oatlab.experiments.sourcing import CLASSIFIER, source

    config = CLASSIFIER.replace(width=2, steps=2, batch_size=8)
    return source(inputs.target(), inputs.ood(), 5, config=config)


def checks():
    from oatlab.course.masters import student_copy

    cells = student_copy(find_master(inputs.STORED / "grading/tiny.ipynb"), 0).cells
    exec(next(cell.source for cell in cells if "Checks(" in cell.source), names := {})
    return names["check"]


def pair_result():
    from oatlab.course.results import PairResult

    return PairResult("ada", 1, "class", {})


def lesson():
    from oatlab.views.lesson import Lesson

    return Lesson("quick")


EXAMPLES = {
    "a Config": oatlab.Config,
    "an ImageSet": inputs.ood,
    "a Dataset": inputs.target,
    "a Run": lambda: oatlab.Run(inputs.CONFIG, inputs.target(), inputs.ood()),
    "a Batch": batch,
    "an Attack": lambda: oatlab.attacks.Attack(8 / 255, 2, 2 / 255),
    "a Report": lambda: oatlab.evaluate(example("a Run").model, inputs.target().test, ["fgsm"]),
    "a SmallNet": lambda: example("a Run").model,
    "what availability gives": lambda: oatlab.data.availability("planted"),
    "what compare gives": lambda: oatlab.compare(
        inputs.CONFIG.replace(steps=1), inputs.target(), {"baseline": {}}, seeds=1, attacks=[]
    ),
    "what recorded gives": lambda: oatlab.recorded("controls"),
    "a record's table": lambda: example("what recorded gives").table(),
    "a record's difference": lambda: example("what recorded gives").difference("oat"),
    "what recipe gives": lambda: oatlab.experiments.recipe("controls", "quick"),
    "a recipe's row": lambda: example("what recipe gives").rows[0],
    "one seed of what reproduce gives": outcome,
    "a Sourced": sourced,
    "a TsiprasModel": theory.TsiprasModel,
    "an AdversarialModel": theory.AdversarialModel,
    "a StandardModel": theory.StandardModel,
    "a TsiprasModel's result": lambda: theory.TsiprasModel().exact(),
    "an AdversarialModel's result": lambda: theory.AdversarialModel().exact(),
    "a StandardModel's result": lambda: theory.StandardModel().exact(),
    "what a feature model's train gives": lambda: theory.AdversarialModel().train(steps=2),
    "what verdict gives": lambda: theory.verdict(1, theory.AdversarialModel()),
    "a verdict's claim": lambda: example("what verdict gives").claims[0],
    "a Slider": lambda: oatlab.views.Slider("α", 0, 1, 0.5),
    "a Choice": lambda: oatlab.views.Choice("sign", (-1, 1), 1),
    "a Lesson": lesson,
    "a Master": lambda: find_master("assignment1"),
    "a Part": lambda: example("a Master").parts[0],
    "a handout's check": checks,
    "a PairResult": pair_result,
}

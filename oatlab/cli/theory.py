"""`oatlab theory`: the verdict on each of Theorems 1-5 at given parameters."""

import argparse
import dataclasses
import textwrap
from typing import Any

from oatlab.tables import Table
from oatlab.theory import AdversarialModel, StandardModel, verdict
from oatlab.theory.verdicts import TOLERANCE, Verdict, digits

# One w1 serves both models. Theorem 3 needs it above 0, and Theorems 1 and 2 set it to 0.
ADVERSARIAL, STANDARD = AdversarialModel(w1=1.0), StandardModel(w1=1.0)
BOTH_FLAGS = ("w1", "t")
ADVERSARIAL_FLAGS = ("eta", "lam", "v", "d")
STANDARD_FLAGS = ("w2", "sigma1", "sigma2", "kappa", "p_plus")


def add_theory_arguments(parser: argparse.ArgumentParser) -> None:
    for title, flags, model in (
        ("all theorems; 1 and 2 take w1 = 0", BOTH_FLAGS, ADVERSARIAL),
        ("Theorems 1-3", ADVERSARIAL_FLAGS, ADVERSARIAL),
        ("Theorems 4-5", STANDARD_FLAGS, STANDARD),
    ):
        group = parser.add_argument_group(title)
        about = {field.name: field.metadata["about"] for field in dataclasses.fields(model)}
        for name in flags:
            default = getattr(model, name)
            flag, text = "--" + name.replace("_", "-"), f"{about[name]} (default {default:g})"
            group.add_argument(flag, type=type(default), default=default, help=text)
    text = f"the largest relative error that counts as holding (default {TOLERANCE})"
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help=text)
    parser.add_argument("--json", action="store_true", help="print the verdicts as JSON")


def run_theory(args: argparse.Namespace) -> dict[str, Any]:
    adversarial = {name: getattr(args, name) for name in ADVERSARIAL_FLAGS + BOTH_FLAGS}
    standard = {name: getattr(args, name) for name in STANDARD_FLAGS + BOTH_FLAGS}
    verdicts = [verdict(n, AdversarialModel(**adversarial), args.tolerance) for n in (1, 2, 3)]
    verdicts += [verdict(n, StandardModel(**standard), args.tolerance) for n in (4, 5)]
    if not args.json:
        print(f"Theorems 1-3 at {_settings(adversarial)} (1 and 2 at w1 0)")
        print(f"Theorems 4-5 at {_settings(standard)}")
        print(f"A theorem holds if every relative error is within {args.tolerance * 100:g}%.\n")
        _print_table(verdicts)
    return {
        "version": 1,
        "parameters": adversarial | standard,
        "verdicts": [
            dataclasses.asdict(one) | {"claims": [claim._asdict() for claim in one.claims]}
            for one in verdicts
        ],
    }


def _settings(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in values.items())


def _print_table(verdicts: list[Verdict]) -> None:
    lines = [["Theorem", "Quantity", "Paper", "Exact", "Error", "Verdict"]]
    for one in verdicts:
        for quantity, paper, exact, error in one.claims:
            figures = digits(paper), digits(exact), f"{error:.1%}"
            word = "holds" if error <= one.tolerance else "FAILS"
            lines.append([str(one.theorem), quantity, *figures, word])
    print(Table("", lines))
    for one in verdicts:
        if one.reasons:
            print(f"\nTheorem {one.theorem} fails:")
        for reason in one.reasons:
            print(textwrap.fill(reason, 80, initial_indent="  - ", subsequent_indent="    "))

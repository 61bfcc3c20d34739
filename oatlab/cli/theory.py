"""`oatlab theory`: the verdict on each of Theorems 1-5 at given parameters."""

import argparse
import dataclasses
import textwrap
from typing import Any

from oatlab.theory import AdversarialModel, StandardModel, verdict
from oatlab.theory.verdicts import TOLERANCE, Verdict, digits

# One w1 serves both models. Theorem 3 needs it above 0, and Theorems 1 and 2 set it to 0.
ADVERSARIAL, STANDARD = AdversarialModel(w1=1.0), StandardModel(w1=1.0)
BOTH_FLAGS = {"w1": "the robust weight; Theorems 1 and 2 take 0", "t": "the OOD label"}
ADVERSARIAL_FLAGS = {
    "eta": "the non-robust features' mean",
    "lam": "the attack's budget",
    "v": "the robust feature's standard deviation on OOD data",
    "d": "the number of non-robust features",
}
STANDARD_FLAGS = {
    "w2": "the undesirable weight",
    "sigma1": "the desirable feature's standard deviation on OOD data",
    "sigma2": "the undesirable feature's standard deviation",
    "kappa": "the undesirable feature's mean",
    "p_plus": "the probability that q = +1",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for title, flags, model in (
        ("all theorems", BOTH_FLAGS, ADVERSARIAL),
        ("Theorems 1-3", ADVERSARIAL_FLAGS, ADVERSARIAL),
        ("Theorems 4-5", STANDARD_FLAGS, STANDARD),
    ):
        group = parser.add_argument_group(title)
        for name, meaning in flags.items():
            default = getattr(model, name)
            flag, text = "--" + name.replace("_", "-"), f"{meaning} (default {default:g})"
            group.add_argument(flag, type=type(default), default=default, help=text)
    text = f"the largest relative error that counts as holding (default {TOLERANCE})"
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help=text)
    parser.add_argument("--json", action="store_true", help="print the verdicts as JSON")


def run(args: argparse.Namespace) -> dict[str, Any]:
    adversarial = {name: getattr(args, name) for name in ADVERSARIAL_FLAGS | BOTH_FLAGS}
    standard = {name: getattr(args, name) for name in STANDARD_FLAGS | BOTH_FLAGS}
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
    row = "{:<9}{:<17} {:>10} {:>10} {:>8}  {}".format
    print(row("Theorem", "Quantity", "Paper", "Exact", "Error", "Verdict"))
    for one in verdicts:
        for quantity, paper, exact, error in one.claims:
            word = "holds" if error <= one.tolerance else "FAILS"
            print(row(one.theorem, quantity, digits(paper), digits(exact), f"{error:.1%}", word))
    for one in verdicts:
        if one.reasons:
            print(f"\nTheorem {one.theorem} fails:")
        for reason in one.reasons:
            print(textwrap.fill(reason, 80, initial_indent="  - ", subsequent_indent="    "))

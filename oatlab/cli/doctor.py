"""`oatlab doctor`: try the install, the device and the data, and name the cure for what fails."""

import argparse

from oatlab.cli.health import examine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Uses no network. The exit status is 1 if something must be mended."


def run(args: argparse.Namespace) -> int:
    failures = 0
    for finding in examine():
        print(f"{finding.state:<5}{finding.subject}: {finding.detail}", flush=True)
        if finding.cure:
            print(f"     {finding.cure}", flush=True)
        failures += finding.state == "FAIL"
    print(f"\n{failures} to mend." if failures else "\nThe kit is ready.")
    return 1 if failures else 0

"""`oatlab data`: list, describe and download data sets."""

import argparse
import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from oatlab.cli.flags import pixels
from oatlab.data import availability, data_folder, load
from oatlab.data.catalogue import CATALOGUE, DOWNLOADS, find
from oatlab.data.sets import Dataset, read_in_chunks
from oatlab.messages import join_names

_MAX_BYTES = 2**30  # of a larger set, evenly spaced images are averaged


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    listing = actions.add_parser("list", help="what is here, with its size, credit and terms")
    describing = actions.add_parser("describe", help="load a set, and count what is in it")
    describing.add_argument("source", help="a catalogue name, a file or a folder")
    describing.add_argument("--size", type=pixels, help="bring images to this many pixels a side")
    for action in (listing, describing):
        action.add_argument("--json", action="store_true", help="print JSON")
    downloading = actions.add_parser("download", help="fetch sets, or say how to get them")
    downloading.add_argument("names", nargs="+", metavar="NAME", help="catalogue names")
    downloading.add_argument(
        "--to", type=Path, metavar="DIR", help="a folder to hand out as OATLAB_DATA"
    )


def run_data(args: argparse.Namespace) -> Any:
    if args.action == "download":
        from oatlab.data.downloading import download_all

        return download_all(args.names, args.to)
    if args.action == "list":
        result, show = {name: _entry(name) for name in CATALOGUE}, _show_catalogue
    else:
        result, show = describe(load(args.source, args.size)), _show_description
    if not args.json:
        show(result)
    return result


def _entry(name: str) -> dict[str, Any]:
    entry, state, path = CATALOGUE[name], availability(name), find(name)
    return {
        "summary": entry.summary,
        "present": state.present,
        "downloadable": state.downloadable,
        "path": path and str(path),
        "bytes": path and _bytes_on_disk(path),
        "credit": entry.credit,
        "terms": entry.terms,
        "how": state.how,
    }


def describe(dataset: Dataset) -> dict[str, Any]:
    train, labels = dataset.train, dataset.train.labels
    sample = train[:: math.ceil(train.nbytes / _MAX_BYTES)]
    sums = [part.numpy().sum((0, 2, 3), np.int64) for part in read_in_chunks(sample, "Reading")]
    counts = [] if labels is None else labels.bincount(minlength=len(dataset.classes)).tolist()
    return {
        "name": dataset.name,
        "train": len(train),
        "test": len(dataset.test or ()),
        "classes": list(dataset.classes) if counts else [],
        "class_counts": counts,
        "shape": list(train.shape),
        "channel_mean": (np.sum(sums, 0) / (255 * sample.nbytes / sample.shape[0])).tolist(),
        "fingerprint": train.fingerprint,
        "skipped": len(dataset.skipped),
        "skipped_files": list(dataset.skipped),
    }


def _bytes_on_disk(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _show_catalogue(facts: dict[str, Any]) -> None:
    print(f"Data folder: {data_folder()}\n")
    for name, entry in facts.items():
        if CATALOGUE[name].generated:
            print(f"{name:<17}{'generated':<21}{entry['summary']}")
            continue
        if entry["present"]:
            state = f"here, {entry['bytes'] / 1e6:,.0f} MB"
        elif name in DOWNLOADS:
            state = f"download, {DOWNLOADS[name].megabytes:,} MB"
        else:
            state = "needs your copy"
        print(f"{name:<17}{state:<21}{entry['summary']}")
        print(f"{'':<17}{entry['credit']}. Terms: {entry['terms']}.")
    print("\n`oatlab data download NAME` fetches a set, or says how to get it.")


def _show_description(facts: dict[str, Any]) -> None:
    classes, counts = facts["classes"], facts["class_counts"]
    counted = (f"{name}={count:,}" for name, count in zip(classes, counts, strict=True))
    listed = f"{len(classes)}: {join_names(counted, 20)}"
    lines = {
        "train": f"{facts['train']:,} images",
        "test": f"{facts['test']:,} images",
        "shape": "×".join(map(str, facts["shape"])) + " (channels, height, width)",
        "classes": listed if classes else "none: it has no labels",
        "channel mean": ", ".join(f"{mean:.4f}" for mean in facts["channel_mean"]),
        "fingerprint": facts["fingerprint"],
        "skipped": f"{facts['skipped']:,}",
    }
    for title, text in lines.items():
        print(textwrap.fill(text, 100, initial_indent=f"{title:<14}", subsequent_indent=" " * 14))
    for line in facts["skipped_files"]:
        print(" " * 14 + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))

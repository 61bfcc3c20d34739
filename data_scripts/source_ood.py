"""Source an OOD set from a pool of images (Appendix D), and draw a contact sheet of the result.

    python data_scripts/source_ood.py --target cifar10 --pool tiny-imagenet --keep 3000 --out ood
    oatlab train --target cifar10 --ood ood

Without --out, the set is written to the data folder as POOL-TARGET, such as 80m-ti-cifar10.
"""

from pathlib import Path

import _common


def main() -> None:
    parser = _common.parser(__doc__)
    parser.add_argument("--target", required=True, help="a catalogue name, file or folder")
    parser.add_argument("--pool", required=True, help="the images to choose from, likewise")
    parser.add_argument("--keep", required=True, type=int, metavar="M", help="how many to keep")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder")
    parser.add_argument("--model", help="the classifier: small, resnet18, wrn-28-10, ...")
    parser.add_argument("--device", help="auto, cpu, mps or cuda")
    for flag in ("--steps", "--batch-size", "--seed"):
        parser.add_argument(flag, type=int, help="of the classifier's training")
    args = parser.parse_args()

    from oatlab.data import load
    from oatlab.data.folders import output_folder
    from oatlab.experiments.sourcing import CLASSIFIER, source
    from oatlab.files import atomic_write
    from oatlab.views.contact_sheet import contact_sheet

    names = ("model", "device", "steps", "batch_size", "seed")
    config = CLASSIFIER.replace(**{n: vars(args)[n] for n in names if vars(args)[n] is not None})
    stems = (Path(name).name.partition(".")[0] for name in (args.pool, args.target))
    out = args.out or output_folder() / "-".join(stems)
    sourced = source(load(args.target), load(args.pool), args.keep, config=config, out=out)
    with atomic_write(out / "contact-sheet.png") as file:
        contact_sheet(sourced).savefig(file, format="png")
    print(f"{sourced}\nWrote {out}. Look at contact-sheet.png there before you train on it.")


if __name__ == "__main__":
    _common.run(main)

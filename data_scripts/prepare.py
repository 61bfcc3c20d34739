"""Decode a set once, and perhaps save it as a folder that any machine opens without decoding.

python data_scripts/prepare.py simpsons fashion             # into the cache
python data_scripts/prepare.py photos.zip --size 64 --out class-data/photos
"""

from pathlib import Path

import _common


def main() -> None:
    parser = _common.parser(__doc__)
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a name, file or folder")
    parser.add_argument("--size", type=int, help="bring images to this many pixels a side")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder, for one source")
    args = parser.parse_args()
    if args.out and len(args.sources) > 1:
        parser.error("--out takes one source")

    from oatlab.data import load
    from oatlab.data.store import save

    for source in args.sources:
        dataset = load(source, args.size)
        print(dataset)
        if args.out:
            save(dataset, args.out)
            print(f"Wrote {args.out}.")


if __name__ == "__main__":
    _common.run(main)

"""Download catalogue sets, with checksum and resume, or say how to get those that need an account.

python data_scripts/download.py cifar10 cifar100 svhn
python data_scripts/download.py cifar10 --to class-data     # a folder for OATLAB_DATA
"""

from pathlib import Path

import _common


def main() -> None:
    parser = _common.parser(__doc__)
    parser.add_argument("names", nargs="+", metavar="NAME", help="see `oatlab data list`")
    parser.add_argument("--to", type=Path, metavar="DIR", help="by default, the cache")
    args = parser.parse_args()

    from oatlab.data.downloading import download_all

    download_all(args.names, args.to)


if __name__ == "__main__":
    _common.run(main)

"""Build ImgNet10 and ImgNet990 (Appendix D) from your copy of ImageNet's training set.

    python data_scripts/build_imgnet.py ILSVRC2012_img_train.tar
    python data_scripts/build_imgnet.py imagenet/train --size 160

ImgNet990 stores each photograph once, and its crops are cut as they are needed. It takes 35 GB at
64 px and 219 GB at 160 px.
"""

from pathlib import Path

import _common


def main() -> None:
    parser = _common.parser(__doc__)
    parser.add_argument("imagenet", type=Path, help="train/<wnid>/*.JPEG, or the tar of tars")
    parser.add_argument("--size", type=int, default=64, help="pixels a side: 64 or 160")
    parser.add_argument(
        "--classes", choices=("imagenette", "imagewoof"), default="imagenette", help="which ten"
    )
    parser.add_argument("--crops", type=int, default=10, help="an image; 1 is the uncropped image")
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default, the data folder")
    args = parser.parse_args()

    from oatlab.data.folders import output_folder
    from oatlab.data.imagenet import build

    build(args.imagenet, args.out or output_folder(), args.size, args.classes, args.crops)


if __name__ == "__main__":
    _common.run(main)

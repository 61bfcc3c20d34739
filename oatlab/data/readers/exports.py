"""Finding labels and splits in files that no reader reads, such as a labelling tool's export.

Ignoring them would load the images without labels, or with the tool's folders as their classes.
"""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from oatlab.data.readers.labels import split_in
from oatlab.messages import UserError, join_names

SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_BINARY = (*SPREADSHEETS, ".mat", ".npy", ".npz", ".parquet", ".pkl")
_TEXT = (".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml", ".txt", ".csv", ".tsv")
_PROSE = re.compile(r"readme|licen[cs]e|credit|attribution|caption", re.IGNORECASE)
_LABEL_FILE = re.compile(r"label|annotat|coco", re.IGNORECASE)
_SPLIT_FILE = re.compile(r"split|partition|folds?\b", re.IGNORECASE)
# A JSON key, an XML tag or a CSV heading.
_LABEL_KEY = re.compile(r'(^|["<,_])(annotation|label|class|cls|category|shape|object)(e?s)?[">,_]')
_EXPORT_KEY = re.compile(r'["<](annotations?|categories|file_name|choice)[">]|annotation_id')
_CLASS_AND_NUMBERS = re.compile(r"\s*\S+([ \t]+[-+.\de]+)*[ \t\r]*(\n|$)")  # as YOLO writes a box
_TOOL_FOLDER = re.compile(
    r"(jpeg)?images?|imgs?|masks?|labels?|segmentation.*|(batch|part|ds|task)[_\- ]?\d+",
    re.IGNORECASE,
)


def refuse_unread(
    files: dict[str, bytes], images: Collection[str], classes: Collection[str], has_test: bool
) -> None:
    """Stop if one of the files, given by name and first bytes, seems to hold labels or splits.

    Class folders may have boxes or a list of their classes beside them.
    """
    names = {name for path in map(PurePosixPath, images) for name in (path.name, path.stem)}
    in_classes = classes and not any(map(_TOOL_FOLDER.fullmatch, classes))
    unread = []
    for name, head in files.items():
        path, text = PurePosixPath(name), head.decode("utf-8", "ignore").replace("\0", "")
        suffix = path.suffix.lower()
        if suffix not in _TEXT + _BINARY or _PROSE.search(path.name):
            continue
        words = set(re.findall(r'[^\s"\',;<>/\\]+', text)) & names
        # A CSV or JSONL file that lists the images has been searched for labels already.
        lists_images = suffix not in (".csv", ".jsonl") and not all(map(str.isdecimal, words))
        if path.stem in names:  # It describes one image.
            labels = _CLASS_AND_NUMBERS.match(text) if suffix == ".txt" else _LABEL_KEY.search(text)
            found = not in_classes and bool(labels)
        elif in_classes:
            splits = _SPLIT_FILE.search(path.name) or (lists_images and split_in(name))
            found = bool(_EXPORT_KEY.search(text) or (splits and not has_test))
        else:
            labels = _LABEL_FILE.search(name) or _LABEL_KEY.search(text)
            found = bool(labels) or lists_images or suffix in _BINARY
        if found:
            unread.append(name)
    if unread:
        raise UserError(
            f"There seem to be labels or splits in {join_names(unread, 3)}, in a format that is "
            "not read. Save them as a CSV file with the columns `file`, `label` and perhaps "
            "`split`, or move them away to load the images alone."
        )

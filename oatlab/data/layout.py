"""What the folders of a source mean: wrappers, splits and classes. Only names are looked at."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from oatlab.messages import UserError

_SPLIT = re.compile(
    r"(?:.*[_\- ])?(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)"
    r"|(?P<val>val|valid|validation|dev|eval))(?:[_\- ]?(?:set|data|images|\d+))?",
    re.IGNORECASE,
)
Folder = tuple[str, ...]
# The images of each folder, by the folder's path below some root.
Tree = dict[Folder, list[str]]


@dataclass
class Layout:
    """For each of "train", "val" and "test" that exists, its images by class ("" for none)."""

    splits: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def split_named(name: str) -> str | None:
    match = _SPLIT.fullmatch(name.strip())
    return match.lastgroup if match else None


def class_order(names: Iterable[str]) -> list[str]:
    """Alphabetical, as in torchvision, but 2 comes before 10 when every name is a number."""
    ordered = sorted(set(names))
    return sorted(ordered, key=int) if all(map(str.isdecimal, ordered)) else ordered


def some(names: Iterable[str], limit: int = 5) -> str:
    """A list for a message."""
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def from_folders(names: Iterable[str]) -> Layout:
    layout = Layout()
    tree = _unwrap(_tree(names), layout)
    splits = _find_splits(tree, layout)
    train = layout.splits["train"] = _by_class(_unwrap(splits.pop("train"), layout))
    for name, part in splits.items():
        layout.splits[name] = _by_class(_unwrap(part, layout, classes=train))
    return layout


def settle(layout: Layout) -> list[str]:
    """Leave a "train" split and at most a "test" split, and return the classes."""
    splits = layout.splits
    if "train" not in splits:
        splits["train"] = splits.pop("val" if "val" in splits else "test")
    classes = class_order(name for name in splits["train"] if name)
    for name in ("test", "val"):
        if classes and "" in splits.get(name, ()):
            count = sum(map(len, splits.pop(name).values()))
            layout.notes.append(f"The {count:,} {name} images have no labels and are not used.")
    if "val" in splits and "test" in splits:
        count = sum(map(len, splits.pop("val").values()))
        layout.notes.append(f"The {count:,} validation images are not used: there is a test split.")
    if "val" in splits:
        splits["test"] = splits.pop("val")
    if unknown := sorted(set(splits.get("test", ())) - set(splits["train"])):
        raise UserError(
            f"The test images have classes that the training images lack: {some(unknown)}. "
            f"The training classes are: {some(classes) or 'none'}. Rename or remove the odd ones."
        )
    return classes


def nested_copies(sizes: dict[str, int]) -> list[str]:
    """Folders that repeat their parent's files by name and size, as Kaggle's archives do."""
    total: Counter[Folder] = Counter()
    repeated: Counter[Folder] = Counter()
    for folder, names in _tree(sizes).items():
        for depth in range(1, len(folder) + 1):
            inner = "/".join(folder[:depth]) + "/"
            outer = "".join(part + "/" for part in folder[: depth - 1])
            total[folder[:depth]] += len(names)
            if all(sizes.get(outer + name[len(inner) :]) == sizes[name] for name in names):
                # Only whole subtrees count: `cat/1.bmp` beside `1.bmp` may be a coincidence.
                repeated[folder[:depth]] += len(names) * (len(folder) > depth or _echo(folder))
    return ["/".join(folder) + "/" for folder in total if repeated[folder] == total[folder]]


def _echo(folder: Folder) -> bool:
    return len(folder) > 1 and folder[-1] == folder[-2]


def _tree(names: Iterable[str]) -> Tree:
    folders = defaultdict(list)
    for name in names:
        folders[name.rpartition("/")[0]].append(name)
    return {tuple(path.split("/")) if path else (): files for path, files in folders.items()}


def _children(tree: Tree) -> dict[str, Tree]:
    children: dict[str, Tree] = defaultdict(dict)
    for folder, names in tree.items():
        if folder:
            children[folder[0]][folder[1:]] = names
    return children


def _unwrap(tree: Tree, layout: Layout, classes: Iterable[str] = ()) -> Tree:
    """Descend through folders that hold just one folder, and set loose images aside."""
    while True:
        if () in tree and len(tree) > 1:
            loose, total = tree.pop(()), sum(map(len, tree.values()))
            if len(loose) > max(2, total // 10) or len(loose) >= total:
                raise UserError(
                    f"{len(loose):,} images ({some(loose, 2)}) lie beside the folders "
                    f"{some(_children(tree))}, so their class is unclear. Move them into class "
                    "folders, or load the one folder that you mean."
                )
            layout.skipped += [f"{name}: not in a class folder" for name in loose]
        children = _children(tree)
        if len(children) != 1 or next(iter(children)) in classes:
            return tree
        (tree,) = children.values()


def _find_splits(tree: Tree, layout: Layout) -> dict[str, Tree]:
    if tree and all(len(folder) == 2 and split_named(folder[1]) for folder in tree):
        if not any(split_named(folder[0]) for folder in tree):  # cat/train, cat/test, ...
            tree = {folder[::-1]: names for folder, names in tree.items()}
    children = _children(tree)
    named = {name: split for name in children if (split := split_named(name))}
    nested = any(folder for name in named for folder in children[name])
    if not named or (len(named) < len(children) and not (nested and len(named) > 1)):
        # CIFAR-100 and VisDA-17 each have a class called "train". It is as deep as the others.
        if nested and len({len(folder) for folder in tree}) > 1:
            raise UserError(
                f"It is unclear whether {some(named)} is a split or a class, beside "
                f"{some(sorted(set(children) - set(named)))}. Load the one folder that you mean."
            )
        return {"train": tree}
    if len(set(named.values())) < len(named):
        raise UserError(
            f"Several folders could be the same split: {some(named)}. Keep one for training and "
            "one for testing, or load the one folder that you mean."
        )
    if others := sorted(set(children) - set(named)):
        layout.notes.append(f"Not used, being neither training nor test folders: {some(others)}.")
    splits = {split: children[name] for name, split in named.items()}
    if "train" not in splits:
        splits["train"] = splits.pop("val")
        layout.notes.append("There is no training folder: the validation images take its place.")
    return splits


def _by_class(tree: Tree) -> dict[str, list[str]]:
    """A class is a top folder, however deep its images lie (Tiny ImageNet adds `images/`)."""
    classes = defaultdict(list)
    for folder, names in tree.items():
        classes[folder[0] if folder else ""] += names
    return dict(classes)

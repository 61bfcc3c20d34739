import json

import pytest

import oatlab
from data.samples import contents, flat, folder, numbered, zipped
from oatlab import UserError

IMAGES = numbered("images/001.png", "images/002.png", "images/003.png")
CLEAN = "file,label\n001.png,cat\n002.png,élan\n003.png,cat\n"
EXPECTED = [(0, "cat"), (2, "cat"), (1, "élan")]

SPELLINGS = {
    "clean": CLEAN,
    "bom-crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old-mac": CLEAN.replace("\n", "\r"),
    "utf-16-tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252-semicolons": ("sep=;\n" + CLEAN.replace(",", ";")).encode("cp1252"),
    "spaces": CLEAN.replace(",", " "),
    "padded-quoted": CLEAN.replace(",cat", ' , "cat"').replace("file,label", " File Name , LABEL "),
    "title-and-blanks": "My labels,\n,\n" + CLEAN.replace("\n", ",,\n\n") + "Made in March\n",
    "no-header": CLEAN.partition("\n")[2],
    "own-headings": CLEAN.replace("file,label", "Bild,Tierart"),
    "reordered": ",class,note,path\n3,cat,x,images\\001.PNG\n1,élan,,./002.png\n2,cat,,003.png",
    "ids-without-zeros": "id,label\n1,cat\n2.0,élan\n003,cat",
    "from-another-computer": CLEAN.replace("00", "C:\\Users\\me\\pics\\00"),
    "pasted-twice": CLEAN + CLEAN,
}


def load(tmp_path, table, images=IMAGES, name="labels.csv"):
    return oatlab.load(folder(tmp_path, images | {name: table}))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_set(tmp_path, spelling):
    loaded = load(tmp_path, SPELLINGS[spelling])
    assert (contents(loaded), loaded.skipped) == (EXPECTED, ())


def test_numeric_labels_are_not_taken_for_numeric_file_names(tmp_path):
    loaded = load(tmp_path, "label,id\n2.0,1\n3,2\n01,3\n")
    assert contents(loaded) == [(2, "1"), (0, "2"), (1, "3")]


def test_a_split_column(tmp_path):
    loaded = load(tmp_path, "file,label,split\n001.png,a,train\n002.png,b,Train\n003.png,b,val")
    assert (contents(loaded), contents(loaded, "test")) == ([(0, "a"), (1, "b")], [(2, "b")])


def test_a_kaggle_competition_in_a_zip(tmp_path):
    files = numbered("train/1.png", "train/2.png", "test/1.png") | {
        "trainLabels.csv": "id,label\n1,frog\n2,ship\n",
        "test.csv": "id\n1\n",
        "sampleSubmission.csv": "id,label\n1,cat\n",
    }
    loaded = oatlab.load(zipped(tmp_path / "set.zip", files))
    assert (contents(loaded), loaded.test, loaded.skipped) == ([(0, "frog"), (1, "ship")], None, ())


def test_a_table_of_labels_overrules_folders_and_another_table_does_not(tmp_path):
    shards = numbered("part1/001.png", "part1/002.png", "part2/003.png")
    assert contents(load(tmp_path / "a", CLEAN, shards)) == EXPECTED
    sizes = CLEAN.replace("label", "photographer")
    assert load(tmp_path / "b", sizes, shards, "credits.csv").classes == ("part1", "part2")


def test_the_path_of_one_table_among_several(tmp_path):
    folder(tmp_path, IMAGES | {"mine.csv": CLEAN, "yours.csv": CLEAN.replace("cat", "dog")})
    assert contents(oatlab.load(tmp_path / "mine.csv")) == EXPECTED


def test_missing_labels_rows_and_images_are_each_named(tmp_path):
    images = IMAGES | {"images/004.png": IMAGES["images/001.png"]}
    with pytest.warns(match="skipped 3"):
        loaded = load(tmp_path, "file,label\ngone.png,a\n001.png,a\n002.png,NA\n003.png,b", images)
    assert contents(loaded) == [(0, "a"), (2, "b")]
    assert loaded.skipped == (
        "images/002.png: no label in labels.csv, line 4",
        "images/004.png: not in labels.csv",
        "labels.csv, line 2: there is no image 'gone.png'",
    )


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (CLEAN.replace("003.png,cat", "003.png,Cat"), r"line 2.*line 4.*differ only in case"),
        (CLEAN + "001.png,dog", r"'cat'.*line 2.*'dog'.*line 5"),
        (CLEAN.replace("élan", "elk, or moose"), "line 3 has more cells"),
        (CLEAN.replace("élan", '"élan'), "line 3: a quotation mark"),
        (CLEAN.replace("élan", "#REF!"), "line 3.*spreadsheet's error"),
        ("file,colour,kind\n001.png,red,cat", r"which column.*colour, kind"),
        ("file,label\n001.png,0.25\n002.png,1", "line 2: 0.25 is not a class"),
        ("file,label\n001.png,0\n002.png,1\n003.png,l", "line 4: l is not a number"),
        ("file,label\nx.png,cat", "No row of labels.csv names an image"),
        ("file,label,split\n001.png,a,train\n002.png,b,tset", "line 3: the split 'tset'"),
        ("", "No row"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_line(tmp_path, table, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path, table)


def test_a_name_that_two_images_have_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"could be a/1\.png, b/1\.png"):
        load(tmp_path, "file,label\n1.png,cat", numbered("a/1.png", "b/1.png", "b/2.png"))


IN_FOLDERS = numbered(*(f"{name}/{n}.png" for name in ("cat", "dog") for n in range(3)))
FLAT = numbered(*(f"images/{n}.png" for n in range(6)))
BY_FOLDER = [(n, "cat" if n < 3 else "dog") for n in range(6)]
CLASS_LISTS = [
    ("classes.csv", "id,class\n0,cat\n1,dog"),
    ("classes.csv", "0,cat\n1,dog"),
    ("label_map.csv", "label,name,images\n0,cat,3\n1,dog,3"),
    ("labels.txt", "cat\ndog\n"),
    ("labels.txt", "0 cat\n1 dog\n"),
    ("labels.txt", "polar bear\nsea lion\n"),
]


@pytest.mark.parametrize(("name", "text"), CLASS_LISTS)
def test_a_list_of_classes_is_not_a_list_of_images(tmp_path, name, text):
    assert contents(load(tmp_path / "folders", text, IN_FOLDERS, name)) == BY_FOLDER
    table = "id,label\n" + "".join(f"{n},{label}\n" for n, label in BY_FOLDER)
    assert contents(load(tmp_path / "flat", text, FLAT | {"train.csv": table}, name)) == BY_FOLDER


@pytest.mark.parametrize(
    ("heading", "train", "test"),
    [("is_valid", "False", "True"), ("Is Test", "0", "1"), ("is_train", "WAHR", "FALSCH")],
)
@pytest.mark.parametrize("labels", ["in the table", "by folder", "both"])
def test_a_column_of_true_and_false_gives_the_split(tmp_path, heading, train, test, labels):
    images = FLAT if labels == "in the table" else IN_FOLDERS
    rows = [["path", heading, "label"]]
    rows += [[path, train if n % 3 else test, BY_FOLDER[n][1]] for n, path in enumerate(images)]
    table = "\n".join(",".join(row[:2] if labels == "by folder" else row) for row in rows)
    loaded = load(tmp_path, table, images)
    assert contents(loaded, "test") == BY_FOLDER[::3]
    assert contents(loaded) == BY_FOLDER[1:3] + BY_FOLDER[4:]


def test_a_split_flag_that_is_neither_true_nor_false_is_named(tmp_path):
    with pytest.raises(UserError, match="line 3: the split 'maybe' is not true or false"):
        load(tmp_path, "file,label,is_valid\n001.png,a,no\n002.png,b,maybe")


def jsonl(**labels):
    return "\n".join(json.dumps({"file_name": f"{k}.png", **v}) for k, v in labels.items())


IN_SPLITS = numbered("train/a.png", "train/b.png", "val/c.png")
OTHER_LAYOUTS = {
    "Hugging Face": IN_SPLITS
    | {
        "train/metadata.jsonl": jsonl(a={"label": "cat", "box": [1]}, b={"label": "dog"}),
        "val/metadata.jsonl": jsonl(c={"text": "a, b", "label": "dog"}),
    },
    "Roboflow": IN_SPLITS
    | {
        "train/_classes.csv": "filename, cat, dog\na.png, 1, 0\nb.png, 0, 1\n",
        "val/_classes.csv": "filename, cat, dog\nc.png, 0, 1\nExported in March\n",
    },
    "Caffe": numbered("images/a.png", "images/b.png", "images/c.png")
    | {"train.txt": "images/a.png cat\nimages/b.png dog\n", "val.txt": "images/c.png dog\n"},
    "Caffe with folders": numbered("cat/a.png", "dog/b.png", "dog/c.png")
    | {"train.txt": "cat/a.png 0\ndog/b.png 1\n", "val.txt": "dog/c.png 1\n"},
    "Tiny ImageNet": numbered(
        "train/cat/images/a.png", "train/dog/images/b.png", "val/images/c.png"
    )
    | {"val/val_annotations.txt": "c.png\tdog\t0\t3\t7\t7\n", "test/images/d.png": flat(3)},
}


@pytest.mark.parametrize("layout", OTHER_LAYOUTS)
def test_widely_used_layouts(tmp_path, layout):
    loaded = oatlab.load(folder(tmp_path, OTHER_LAYOUTS[layout]))
    assert (contents(loaded), contents(loaded, "test")) == ([(0, "cat"), (1, "dog")], [(2, "dog")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.jsonl", jsonl(**{"001": {"text": "A cat."}, "002": {"text": "A dog."}})),
        ("metadata.csv", "file_name,caption\n001.png,A cat.\n002.png,A dog."),
    ],
)
def test_a_file_without_labels_leaves_the_set_unlabelled_and_is_named(tmp_path, capsys, name, text):
    assert contents(load(tmp_path, text, name=name)) == [0, 1, 2]
    assert name in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "cause"),
    [(jsonl(**{"001": {"label": ["a", "b"]}}), "list of labels"), ('{"file_name": "0', "line 1")],
)
def test_a_bad_jsonl_file_is_named(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path, text, name="metadata.jsonl")

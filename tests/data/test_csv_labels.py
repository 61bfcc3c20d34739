import pytest

import oatlab
from data.samples import contents, folder, numbered, zipped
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

"""Tables as data sets and annotation tools deliver them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import SIDE, write_picture, write_table

from rcl.base.errors import UserError
from rcl.data.own.choice import ClassChoice
from rcl.data.own.columns import TableFormat
from rcl.data.own.stream import table
from rcl.data.own.table import read_table

FILES = ["part 1/a.png", "part 2/b.JPG", "cat/1.png", "dog/1.png", "dog/2.png", "masks/3.png"]
FILES += ["1.2.840.png", "7.png", "twice.png", "twice.jpg"]
PRINTERS = {
    "json": json.dumps,
    "python": repr,
    "tuple": lambda names: repr(tuple(names)),
    "numpy": lambda names: str(np.array(names)),
    "choices": lambda names: names[0] if len(names) == 1 else json.dumps({"choices": names}),
    "boxes": lambda names: json.dumps([{"x": 1.5, "rectanglelabels": [n]} for n in names]),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    for number, name in enumerate(FILES):
        write_picture(root / name, "x", number)
    (root / "part 1/a.xml").touch()
    return root


def listed(root, *rows, **form):
    return read_table(write_table(root / "t.csv", *rows), TableFormat(**form))


def files(root, *names):
    listing = listed(root, ("image", "label"), *((name, "x") for name in names))
    return [entry.file for entry in listing.entries]


@pytest.mark.parametrize(
    ("typed", "file"),
    [
        ("a", "part 1/a.png"),
        ("b.jpg", "part 2/b.JPG"),
        ("dog/1", "dog/1.png"),
        ("1.2.840", "1.2.840.png"),
        ("7.0", "7.png"),
        ("export/dog/1.png", "dog/1.png"),
        ("/data/upload/1/0f3a9c21-a.png", "part 1/a.png"),
        ("/data/local-files/?d=scans/part%201/a.png", "part 1/a.png"),
        ("https://example.org/x/cat/1.png?signature=a", "cat/1.png"),
        ("D:\\scans\\dog\\1.png", "dog/1.png"),
    ],
)
def test_an_image_is_found_by_its_id_or_by_a_path_from_elsewhere(root, typed, file):
    assert files(root, typed) == [file]


@pytest.mark.parametrize(
    "names",
    [
        ("cat/1.png", "cat/2.png"),
        ("fox/2.png",),
        ("7.png", "3.png"),
        ("/server/cat/3.png", "/server/dog/3.png"),
        ("dog/2.png", "/server/cat/2.png"),
    ],
)
def test_a_namesake_never_stands_in_for_a_missing_image(root, names):
    assert files(root, *names) == [*names]


@pytest.mark.parametrize("name", ["1", "twice", "/server/1.png"])
def test_an_id_of_several_files_is_refused(root, name):
    with pytest.raises(UserError, match=r"may be any of \S+, \S+ under .*\n.*dataset.image_root"):
        files(root, name)


@given(
    shown=st.lists(st.lists(st.sampled_from(["é", "a, b", "Bob's", "x|y", "07"]), unique=True)),
    printer=st.sampled_from([*PRINTERS]),
)
def test_a_list_in_a_cell_gives_its_names(root, shown, printer):
    shown = [["é", "07"], *shown]
    rows = [(f"{n}.gif", PRINTERS[printer](names)) for n, names in enumerate(shown)]
    listing = listed(root, ("image", "label"), *rows)
    assert listing.multi_label
    assert [[*entry.positive] for entry in listing.entries] == [*map(sorted, shown)]


@pytest.mark.parametrize(
    ("cells", "form", "names", "multi_label"),
    [
        (["[cat, dog]", "{fox,cat}", 'c("owl")', "[]"], {}, "cat dog fox owl", True),
        (["[3 17]", "[4]"], {}, "17 3 4", True),
        (['["cat"]', '["dog"]'], {}, "cat dog", False),
        (["cat", "[unknown]"], {}, "[unknown] cat", False),
        (["[0,10]", "(10,20)"], {"label_type": "single_label"}, "(10,20) [0,10]", False),
    ],
)
def test_brackets_are_lists_only_where_they_can_be_nothing_else(
    root, cells, form, names, multi_label
):
    listing = listed(root, ("image", "label"), *((f"n{n}", c) for n, c in enumerate(cells)), **form)
    assert (listing.class_names, listing.multi_label) == ((*names.split(),), multi_label)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("image", "label"), ("a", '{"x": 1, "y": 2}')], "no list of class names"),
        ([("image", "label"), ("a", '["cat", "do')], "no list of class names"),
        ([("image", "label"), ("a", "[0, 1, 0]")], "names no class"),
        ([("id", "kind"), ("a", "x")], r"dataset.image_column.*holds: id, kind"),
        (
            [("image", "verdict", "seen"), ("a", "x", 1), ("b", "y", 1)],
            r"none of image, verdict, seen .*dataset.label_column",
        ),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_columns_and_the_key(root, rows, cause):
    with pytest.raises(UserError, match=cause):
        listed(root, *rows)


def test_a_tools_own_columns_are_no_classes(root):
    header = ("id", "image", "choice", "annotator", "lead_time")
    listing = listed(root, header, (0, "a", "cat", 1, 0), (1, "b", "dog", 0, 1))
    assert (listing.class_names, listing.multi_label) == (("cat", "dog"), False)


def test_a_row_for_each_label_is_joined_on_request(root):
    rows = [("image", "class", "xmin"), ("a", "cat", 3), ("a", "dog", 9), ("b", "dog", 4)]
    with pytest.raises(UserError, match="label_type=multi_label"):
        listed(root, *rows)
    entries = listed(root, *rows, label_type="multi_label").entries
    assert [entry.positive for entry in entries] == [("cat", "dog"), ("dog",)]


def test_a_class_that_is_left_out_leaves_a_multi_label_tables_images_in(root):
    file = write_table(root / "t.csv", ("image", "tags"), ("a", "x|y"), ("b", "y|z"), ("7", "z|w"))
    choice = ClassChoice(exclude_classes=["z"], min_images=2)
    listing = read_table(file, TableFormat(), None, choice)
    assert listing.class_names == ("y",)
    assert [entry.positive for entry in listing.entries] == [("y",), ("y",), ()]


def test_a_table_in_the_shape_of_ham10000s_keeps_its_lesions_together(tmp_path):
    rows = [("lesion_id", "image_id", "dx", "dx_type", "age", "sex")]
    for n in range(20):
        rows.append((f"L{n // 2}", f"I_{n}", "nv" if n < 10 else "mel", "histo", 80.0, "male"))
        write_picture(tmp_path / f"images_part_{n % 2}/I_{n}.jpg", rows[-1][2], n)
    file = write_table(tmp_path / "metadata.csv", *rows)
    stream = table(path=file, image_size=SIDE)
    assert (stream.class_names, stream.warnings) == (("mel", "nv"), ())
    assert (
        len({(origin.group, origin.split) for origin in stream.provenance.origins.values()}) == 10
    )
    (tmp_path / "elsewhere").mkdir()
    with pytest.raises(UserError, match=r"20 images: .*\n.*dataset.image_root"):
        table(path=file, image_size=SIDE, image_root=tmp_path / "elsewhere")

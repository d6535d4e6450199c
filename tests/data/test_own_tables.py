import csv
import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from pictures import SIDE, splits_by_file, task_classes, write_classes, write_table

from rcl.base.errors import UserError
from rcl.data.own import sheet
from rcl.data.own.columns import TableFormat
from rcl.data.own.listing import Earlier
from rcl.data.own.stream import folder, table
from rcl.data.own.table import read_table

SPELLINGS = {
    True: ["1", "1.0", "1.00e+00", "TRUE", "yes", " Y "],
    False: ["0", "0.0", "False", "no"],
    None: ["", " ", "NA", "-1", "-1.0", "\N{MINUS SIGN}1"],
}
CLASSES = ["007", "NA", "Épanchement, gauche"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("tables")
    write_classes(root, {"x": 60})
    return root


def listed(root, text, **form):
    (root / "t.csv").write_text(text, encoding="utf-8")
    return read_table(root / "t.csv", TableFormat(**form))


def streamed(root, header, rows, **settings):
    rows = [(f"x/{number}.png", *row) for number, row in enumerate(rows)]
    file = write_table(root / "t.csv", ("path", *header), *rows)
    return table(path=file, **{"image_size": SIDE} | settings)


def earlier_of(stream):
    splits = {
        key: o.split for o in stream.provenance.origins.values() for key in (o.group, o.digest)
    }
    return Earlier(
        class_names=stream.class_names,
        multi_label=stream.multi_label,
        image_size=SIDE,
        channels=3,
        fit="pad",
        splits=splits,
    )


@given(
    truth=st.lists(st.tuples(*[st.sampled_from([True, False, None])] * 3), max_size=6),
    separator=st.sampled_from(",;\t"),
    top=st.sampled_from(["", "\N{BYTE ORDER MARK}", "Labels, by image; 2024\n\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\r\n\r\n"]),
    random=st.randoms(use_true_random=False),
)
def test_a_table_reads_the_same_however_it_is_saved(root, truth, separator, top, ending, random):
    truth, text = [(True, False, True), *truth], io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending)
    writer.writerow([random.choice(["path", " File Name", "IMAGE "]), "SPLIT", *CLASSES, "notes"])
    for number, states in enumerate(truth):
        file = random.choice(["x/{}.png", "x\\{}.png", " ./x/{}.png "]).format(number)
        cells = [random.choice(SPELLINGS[state]) for state in states]
        writer.writerow([file, random.choice(["val", "Validation "]), *cells, "a; b, c"])
    (root / "t.csv").write_bytes((top + text.getvalue()).encode())
    listing = read_table(root / "t.csv", TableFormat())
    assert (listing.class_names, listing.multi_label) == (tuple(CLASSES), True)
    for number, (entry, states) in enumerate(zip(listing.entries, truth, strict=True)):
        assert (entry.file, entry.split) == (f"x/{number}.png", "val")
        assert [None if c in entry.unknown else c in entry.positive for c in CLASSES] == [*states]


def test_a_workbook_and_another_encoding_read_as_the_csv(root):
    rows = [["path", "é", "b"], ["x/0.png", 1.0, None], ["x/1.png", False, True]]
    expected = read_table(write_table(root / "t.csv", *rows), TableFormat()).entries
    assert [entry[1:3] for entry in expected] == [(("é",), ("b",)), (("b",), ())]
    workbook = Workbook()
    for row in [["Title"], [], *rows]:
        workbook.active.append(row)
    workbook.save(root / "t.xlsx")
    assert read_table(root / "t.xlsx", TableFormat()).entries == expected
    (root / "old.csv").write_bytes((root / "t.csv").read_text("utf-8").encode("cp1252"))
    assert read_table(root / "old.csv", TableFormat(encoding="cp1252")).entries == expected
    with pytest.raises(UserError, match=r"dataset\.encoding"):
        read_table(root / "old.csv", TableFormat())


def test_settings_say_what_blank_and_minus_one_mean_and_which_column_is_which(root):
    text = "scan,a,b,sex,who\np.png,,-1,1,7.0\n"
    form = {"image_column": "Scan", "class_columns": ["a", "b"], "group_column": "who"}
    (entry,) = listed(root, text, **form).entries
    assert (entry.positive, entry.unknown, entry.group) == ((), ("a", "b"), "7")
    (entry,) = listed(root, text, **form, blank="negative", uncertain="positive").entries
    assert (entry.positive, entry.unknown) == (("b",), ())


def test_the_label_type_follows_the_cells_unless_it_is_given(root):
    single = listed(root, "file,label\na,007\nb,NA\nc,No\xa0Finding\n")
    assert (single.multi_label, single.class_names) == (False, ("007", "NA", "No Finding"))
    joined = listed(root, "file,label\na,x | y\nb,No Finding\nc,\n")
    assert joined.multi_label
    assert [entry.positive for entry in joined.entries] == [("x", "y"), (), ()]
    commas = 'file,label\na,"x, y"\n'
    assert listed(root, commas, label_separator=",").class_names == ("x", "y")
    assert listed(root, commas, label_type="single_label").class_names == ("x, y",)
    assert not listed(root, "file,x,y\na,1,\nb,0,1\n", label_type="single_label").multi_label


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('file,label\na,"x, y"\n', "line 2: 'x, y' may be one class or several"),
        ("file,label\na,x,y\n", "line 2: it has more cells"),
        ("file,label\na,x\nb,\n", "line 3: the image has no label"),
        ("file,label\na,x\na,y\n", "line 3: a is on line 2 too"),
        ("file,label\na,cat\nb,Cat\n", "'Cat' and 'cat'"),
        ("file,label\n,cat\n", "line 2: the image is missing"),
        ("file,label,class\na,x,y\n", "dataset.label_column"),
        ("file,label,split\na,x,tset\n", "'tset'"),
        ("file,x\na,1\nb,0\nc,1O\n", "line 4: column x holds '1O'"),
        ("file,x,x\na,1,0\n", "several columns are named x"),
        ("file,kind\na,cat\n", "dataset.label_column"),
        ("a.png,cat\n", "dataset.image_column"),
        ("file,label\n", "no row"),
        ('file,label,notes\na,x,"5 inch\nb,y,\nc,x,\n', "line 2: a quote is never closed"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(root, text, cause):
    with pytest.raises(UserError) as caught:
        listed(root, text)
    assert cause in str(caught.value)


def test_too_many_rows_are_refused(root, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_ROWS", 2)
    with pytest.raises(UserError, match="limit"):
        listed(root, "file,label\na,x\nb,x\nc,y\n")


def test_unknown_cells_stay_unknown_and_negative_images_train(root):
    cells = [(1, ""), (0, 1), (0, 0), (1, 0)] * 10
    stream = streamed(root, "ab", cells, tasks=2)
    for part in (stream.train, stream.validation["default"], stream.scored["default"]):
        for row, number in enumerate(part.ids.tolist()):
            typed = cells[int(stream.provenance.origins[number].file[2:-4])]
            assert part.labels.known[row].tolist() == [cell != "" for cell in typed]
            assert part.labels.positive[row].tolist() == [cell == 1 for cell in typed]
    assert stream.members(stream.tasks).tolist() == list(range(28))
    tuning = streamed(root, "ab", cells, split="val")
    fitted, scored = (
        {*part["default"].ids.tolist()} for part in (tuning.validation, tuning.scored)
    )
    assert (len(fitted), len(scored), len(fitted | scored)) == (2, 2, 4)


def test_missing_files_and_unlearnable_classes_are_told_together(root):
    with pytest.raises(UserError) as caught:
        streamed(root, ["always", "never"], [(1, 0), ("", 0)] * 31)
    for part in ("x/60.png", "x/61.png", "no image: never", "no negative in training: always"):
        assert part in str(caught.value)


def test_columns_give_tasks_and_domains_in_which_a_class_recurs(root):
    rows = [("a", "t10", "B"), ("b", "t10", "B"), ("a", "t2", "A"), ("c", "t2", "A")] * 10
    stream = streamed(root, ["label", "task", "domain"], rows)
    assert task_classes(stream) == [["a", "c"], ["a", "b"]]
    assert [task.domain for task in stream.tasks] == ["A", "B"]
    counts = {d: part.labels.positive.sum(0).tolist() for d, part in stream.scored.items()}
    assert counts == {"A": [2, 0, 2], "B": [2, 2, 0]}
    with pytest.raises(UserError, match="clash"):
        streamed(root, ["label", "task", "domain"], rows, tasks=2)


def test_a_patient_in_two_given_splits_is_refused(root):
    rows = [("a", "train", 1), ("b", "train", 2), ("a", "test", "2.0")]
    with pytest.raises(UserError, match=r"2 \(test and train\)"):
        streamed(root, ["label", "split", "Patient ID"], rows)


def test_new_data_takes_the_earlier_classes_form_and_splits(root):
    first = streamed(root, ["label", "patient"], [("mz"[n % 2], n // 2) for n in range(30)])
    earlier, before = earlier_of(first), splits_by_file(first)
    rows = [("mz"[n % 2] if n < 30 else "a",) for n in range(50)]
    later = streamed(root, ["label"], rows, earlier=earlier, seed=5, image_size=64)
    assert (later.class_names, later.provenance.fit) == (("m", "z", "a"), "pad")
    assert later.train.images.shape[1:] == (SIDE, SIDE, 3)
    assert splits_by_file(later).items() >= before.items()

    tested = next(
        origin.group for origin in first.provenance.origins.values() if origin.split == "test"
    )
    rows = [("x/58.png", "m", tested), ("x/59.png", "a", "new")]
    file = write_table(root / "new.csv", ("path", "label", "patient"), *rows)
    later = table(path=file, earlier=earlier)
    assert splits_by_file(later) == {"x/58.png": "test", "x/59.png": "train"}
    assert task_classes(later) == [["a"]]
    write_table(
        file, ("path", "label", "patient", "split"), (*rows[0], "train"), (*rows[1], "test")
    )
    with pytest.raises(UserError, match=f"{tested} was in test and is now in train"):
        table(path=file, earlier=replace(earlier, class_names=("m", "a")))


def test_new_data_is_read_as_the_earlier_label_type(root):
    earlier = earlier_of(streamed(root, "ab", [(1, 0), (0, 1)] * 5))
    later = streamed(root, ["label"], [("c",), ("",)] * 20, earlier=earlier)
    assert later.train.labels.known.unique(dim=0).tolist() == [[False, False, True]]
    with pytest.raises(UserError, match="The model is multi-label"):
        folder(path=root, earlier=earlier)
    with pytest.raises(UserError, match="The model is single-label"):
        streamed(root, ["label"], [("a|b",)], earlier=replace(earlier, multi_label=False))


def with_column(root, header, *cells, **form):
    lines = [f"x/{number}.png,{cell}" for number, cell in enumerate(cells)]
    return listed(root, "\n".join([f"path,{header}", *lines]), **form)


@pytest.mark.parametrize(
    "name", ["lesion_id", "Patient Name", "MRN", "patient-no.", "StudyInstanceUID"]
)
def test_a_column_that_names_what_is_shown_is_the_group(root, name):
    cells = ("a,1", "b,1.0", 'a,"1,000"', "b,")
    entries = with_column(root, f"label,{name}", *cells).entries
    assert [entry.group for entry in entries] == ["1", "1", "1,000", ""]
    ungrouped = with_column(root, f"label,{name}", *cells, group_column="none").entries
    assert {entry.group for entry in ungrouped} == {""}


def test_several_such_columns_link_their_groups_and_a_constant_one_is_none(root):
    cells = ("a,p,l1,s", "b,,l1,s", "a,q,l2,s", "b,,l3,s", "a,r,l2,s")
    entries = with_column(root, "label,patient,lesion_id,study_id", *cells).entries
    assert [entry.group for entry in entries] == ["p", "p", "q", "lesion_id l3", "q"]


def test_labels_joined_by_spaces_are_several_and_names_with_spaces_are_one(root):
    joined = ("rust", "rust scab", "scab rot", "rot", "No Finding")
    with pytest.raises(UserError, match=r"may be one class or several.*label_separator=space"):
        with_column(root, "labels", *joined)
    for form in ({"label_separator": "space"}, {"label_type": "multi_label"}):
        assert with_column(root, "labels", *joined, **form).class_names == ("rot", "rust", "scab")
    for names in (["bear", "dog", "hot dog", "teddy bear"], ["a cap", "a hat", "b cap", "b hat"]):
        listing = with_column(root, "labels", *names, label_type="multi_label")
        assert listing.class_names == tuple(names)


@pytest.mark.parametrize(
    "header", ["Label,Suggested", "label,reason,priority", "class,suggested,note"]
)
def test_an_edited_list_to_label_keeps_its_blanks_out_and_loses_its_apostrophes(root, header):
    listing = with_column(root, header, "'+ve|x,x", ",x", "'-ve,x", " ,x")
    assert [entry.positive for entry in listing.entries] == [("+ve", "x"), ("-ve",)]


def test_a_formatted_cell_far_out_changes_nothing_and_too_many_columns_are_refused(root):
    book = Workbook()
    for row in (("path", "label"), ("x/0.png", "a"), ("x/1.png", "b")):
        book.active.append(row)
    book.active["XFD50000"].number_format = "0.0"
    book.save(root / "far.xlsx")
    assert read_table(root / "far.xlsx", TableFormat()).class_names == ("a", "b")
    with pytest.raises(UserError, match="more than 16,384 columns"):
        listed(root, "path" + ",c" * 20_000)

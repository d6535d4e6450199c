import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hospitals import write_chexpert, write_nih
from hypothesis import given
from hypothesis import strategies as st
from toys import results, shipped

from rcl.base.errors import UserError
from rcl.config.build import build_experiment
from rcl.data.xray.chexpert import read_chexpert
from rcl.data.xray.cohort import Recipe
from rcl.data.xray.nih import FINDINGS, read_nih
from rcl.data.xray.radiograph import Radiograph
from rcl.data.xray.stream import chest_xray, deal, nih
from rcl.record.sources import stamp


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    root = tmp_path_factory.mktemp("hospitals")
    write_nih(root)
    write_chexpert(root)
    return root


@pytest.fixture
def root(clean, tmp_path):
    return Path(shutil.copytree(clean, tmp_path / "data"))


def stream_of(root, **settings):
    return chest_xray(data_root=root, image_size=32, **settings)


def edit(table, line, change):
    lines = table.read_text().splitlines()
    lines[line - 1] = change(lines[line - 1], lines)
    table.write_text("\n".join(lines))


def files_of(stream, examples):
    return [stream.provenance.origins[number].file for number in examples.ids.tolist()]


def test_the_tasks_are_the_papers_and_show_only_their_own_findings(clean):
    stream = stream_of(clean)
    assert len(stream.class_names) == 19
    assert [task.domain[0] for task in stream.tasks] == list("CNCCNNN")
    assert [len(task.classes) for task in stream.tasks] == [3, 3, 5, 4, 4, 4, 3]
    table = {row[0]: row[1] for row in csv.reader(next(clean.glob("nih/*.csv")).open())}
    for task in stream.tasks:
        shown = stream.shown([task])
        assert (shown.labels.known == stream.class_mask([task])).all()
        if task.domain == "NIH":
            names = {stream.class_names[index] for index in task.classes}
            trained = [f for f in files_of(stream, stream.train) if f.startswith("nih")]
            expected = [f for f in trained if names & {*table[Path(f).name].split("|")}]
            assert files_of(stream, shown) == expected


@pytest.mark.parametrize(
    ("uncertain", "cell"), [("negative", 0), ("positive", 1), ("unknown", None)]
)
def test_chexperts_labels_are_its_tables(clean, uncertain, cell):
    stream = stream_of(clean, uncertain=uncertain)
    rows = {r["Path"]: r for t in clean.glob("chexpert/*/*.csv") for r in csv.DictReader(t.open())}
    examples, meaning = stream.shown([stream.tasks[3]]), {"1.0": 1, "0.0": 0, "": 0, "-1.0": cell}
    effusion = stream.class_names.index("Effusion")
    typed = [
        rows[f.removeprefix("chexpert/")]["Pleural Effusion"] for f in files_of(stream, examples)
    ]
    values, known = examples.labels.values[:, effusion], examples.labels.known[:, effusion]
    assert {*typed} == {*meaning}
    assert [v if k else None for v, k in zip(values, known, strict=True)] == [
        *map(meaning.get, typed)
    ]


@pytest.mark.parametrize(("version", "study"), [(2, 10), (1, 2)])
def test_chexpert_gives_its_tables_first_frontal_view_or_else_the_first(root, version, study):
    table = next(root.rglob("train.csv"))
    edit(table, 5, lambda line, _: line.replace(",Lateral,", ",Frontal,"))
    cohort = Recipe(keep_normal=True).cohort("CheXpert", read_chexpert(root, version).radiographs)
    chosen = {image.patient: image.name for images in cohort.values() for image in images}
    assert chosen[1] == "patient00001/study10/view1_frontal.jpg"
    assert chosen[2].startswith(f"patient00002/study{study}/")
    assert chosen[3] == f"patient00003/study{study}/view1_lateral.jpg"
    assert [len(images) for images in cohort.values()] == [32, 4, 4]


def test_chexpert_plus_is_named(tmp_path):
    (tmp_path / "chexpert").mkdir()
    (tmp_path / "chexpert/df_chexpert_plus_240401.csv").touch()
    with pytest.raises(UserError, match="belongs to CheXpert Plus"):
        read_chexpert(tmp_path, version=2)


def test_a_radiograph_in_two_splits_gets_a_warning(root):
    clean = stream_of(root)
    files = {origin.split: origin.file for origin in clean.provenance.origins.values()}
    shutil.copy(root / files["val"], root / files["test"])
    (warning,) = stream_of(root).warnings
    assert (clean.warnings, f"{files['test']} = {files['val']}" in warning) == ((), True)


@pytest.mark.parametrize("layout", ["bare", "batches"])
def test_every_layout_gives_the_same_stream(clean, tmp_path, layout):
    write_nih(tmp_path, kaggle=True)
    write_chexpert(tmp_path, layout=layout)
    assert stream_of(tmp_path).hash == stream_of(clean).hash


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_tables_that_a_spreadsheet_sorted_and_saved_read_the_same(clean, root, separator):
    for table in root.rglob("*.csv"):
        header, *rows = csv.reader(table.open())
        rows = [[cell.removesuffix(".0") for cell in row] + [""] for row in reversed(rows)]
        with table.open("w", encoding="utf-8-sig", newline="") as file:
            blank = [""] * len(header)
            csv.writer(file, delimiter=separator).writerows(
                [["Labels, 2024"], header, *rows, blank]
            )
    resorted = stream_of(root, one_per_patient=False)
    assert resorted.hash == stream_of(clean, one_per_patient=False).hash
    assert "not in its published order" in resorted.warnings[0]


@pytest.mark.parametrize(
    ("table", "line", "change", "message"),
    [
        (
            "Data*",
            10,
            lambda text, _: text.replace("No Finding", "Masss"),
            "'Masss' is no.*mean|Mass",
        ),
        (
            "Data*",
            1,
            lambda text, _: text.replace("Patient ID", "Person"),
            "no columns named Patient",
        ),
        ("Data*", 7, lambda _, lines: lines[2], "00000001_001.png is already on line 3"),
        ("Data*", 2, lambda text, _: text.replace(",0,1,", ",0,1.5,"), "patient '1.5'"),
        ("train.csv", 1, lambda text, _: text.replace("Edema", "Oedema"), "no columns named Edema"),
        ("train.csv", 5, lambda text, _: text.replace(",1.0,", ",maybe,"), "is 'maybe'"),
        ("train.csv", 5, lambda text, _: text.replace("/patient", "/p"), "patientN/studyN"),
        ("valid.csv", 3, lambda _, lines: lines[1], "already on line 2"),
    ],
)
def test_a_fault_in_a_table_is_told_with_its_file_and_line(root, table, line, change, message):
    file = next(root.rglob(table))
    edit(file, line, change)
    with pytest.raises(UserError, match=f"{file.name}, line {line}: .*({message})"):
        stream_of(root)


def test_a_table_without_rows_is_refused(root):
    file = next(root.rglob("train.csv"))
    file.write_text(file.read_text().partition("\n")[0])
    with pytest.raises(UserError, match=r"train\.csv, line 1: no row follows"):
        stream_of(root)


def test_absent_data_says_where_to_get_it_and_where_to_put_it(tmp_path):
    with pytest.raises(UserError, match=r"nih\. Get it .*nihcc\.app\.box\.com"):
        nih(data_root=tmp_path)
    with pytest.raises(UserError, match=r"chexpert\. Register .*stanford"):
        stream_of(tmp_path)


def test_missing_images_need_partial_and_are_counted(root):
    for file in root.glob("nih/images/*_000.png"):
        file.unlink()
    with pytest.raises(UserError, match=r"(?s)40 of the 80 NIH images.*dataset\.partial=true"):
        stream_of(root)
    stream = stream_of(root, partial=True)
    assert "40 of the 80 NIH images are present" in stream.messages[1]
    before = stamp(stream.provenance.sources, root)
    write_nih(root / "more")
    (root / "more/nih/images/00000001_000.png").rename(root / "nih/images/00000001_000.png")
    assert stamp(stream.provenance.sources, root) != before


def test_all_broken_images_are_named_at_once(clean, root):
    stream = stream_of(clean)
    files = files_of(stream, stream.train)
    (root / files[0]).write_bytes((root / files[0]).read_bytes()[:-30])
    (root / files[-1]).write_text("<html>")
    with pytest.raises(UserError, match=f"2 images: .*{files[0]}.*{files[-1]}"):
        stream_of(root)


def test_the_official_test_sets_are_scored_whole_with_normal_images_kept(clean):
    stream = stream_of(clean, official_test=True, keep_normal=True)
    listed = (clean / "nih/test_list.txt").read_text().split()
    assert [Path(file).name for file in files_of(stream, stream.scored["NIH"])] == listed
    assert [("/valid/" in f) for f in files_of(stream, stream.scored["CheXpert"])] == [True] * 8
    normal = (~stream.train.labels.positive.any(1)).nonzero().flatten().tolist()
    joined = Counter(row for task in stream.tasks for row in task.members.tolist())
    assert {joined[row] for row in normal} == {1}
    assert stream_of(clean).scored["NIH"].labels.positive.any(1).all()


def test_tuning_reads_no_test_image_and_scores_other_patients_than_it_fits(clean):
    tested, tuned = (stream_of(clean, one_per_patient=False, split=s) for s in ("test", "val"))
    groups = [
        {stream.provenance.origins[number].group for part in parts for number in part.ids.tolist()}
        for stream, parts in [
            (tuned, [tuned.train]),
            (tuned, tuned.validation.values()),
            (tuned, tuned.scored.values()),
            (tested, tested.scored.values()),
        ]
    ]
    assert all(groups)
    assert sum(map(len, groups)) == len(set().union(*groups))


@given(
    st.lists(st.tuples(st.integers(0, 30), st.booleans(), st.booleans()), max_size=80),
    st.builds(
        Recipe,
        one_per_patient=st.booleans(),
        official_test=st.booleans(),
        keep_normal=st.booleans(),
        seed=st.integers(0, 99),
    ),
)
def test_no_patient_is_in_two_splits_and_findings_are_preferred(rows, recipe):
    images = [
        Radiograph(str(n), None, patient, frozenset(["Mass"] * ill), official_test=listed)
        for n, (patient, ill, listed) in enumerate(sorted(rows))
    ]
    cohort = recipe.cohort("NIH", images)
    patients = [{image.patient for image in part} for part in cohort.values()]
    assert sum(map(len, patients)) == len(set().union(*patients))
    if not recipe.official_test:
        ill = {image.patient for part in cohort.values() for image in part if image.findings}
        assert ill == {image.patient for image in images if image.findings}


def test_the_whole_nih_table_gives_the_recipes_counts(real_xrays):
    cohort = Recipe().cohort("NIH", read_nih(real_xrays).radiographs)
    counts = [len(task.members) for task in deal({"NIH": cohort["train"]}, FINDINGS, seed=0)]
    assert counts == pytest.approx([1432, 4586, 5400, 3236], rel=0.1)


def test_the_paper_protocol_has_each_hospitals_batch_and_rotation(clean):
    config = shipped("dataset=chest_xray", "strategy=er", f"data_root={clean}")
    assert (config["backbone"]["model"], config["lr"]) == ("densenet121.tv_in1k", 5e-4)
    small = ["backbone=convnet", "dataset.image_size=32", "buffer.size=100"]
    config = shipped("dataset=chest_xray", "strategy=er", f"data_root={clean}", *small)
    learner, seen = build_experiment(config).learner(), []
    for phase in (0, 1):
        learner.begin(phase)
        seen.append(
            (learner.batches.settings.batch_size, learner.buffer.draw_size, learner.rotation)
        )
    assert seen == [(48, 48, 15), (32, 32, 10)]


def test_chest_xray_runs_end_to_end_and_records_what_reviewers_ask_for(command, clean):
    arguments = ["dataset=chest_xray", "dataset.uncertain=unknown", "dataset.image_size=32"]
    arguments += ["backbone=convnet", "backbone.width=8", "epochs=1", "buffer.size=20"]
    status, out, _ = command(*arguments, "bootstrap=20", f"data_root={clean}")
    assert status == 0
    assert "Sensitivity" in out
    (result,) = results()
    assert [len(row) for row in result["matrices"]["f1"]] == [1, 2, 3, 4, 5, 6, 7]
    assert Counter(entry["domain"] for entry in result["findings"]) == {"CheXpert": 12, "NIH": 14}
    domains = result["per_domain"]
    pooled = (3 * domains["CheXpert"]["f1"] + 4 * domains["NIH"]["f1"]) / 7
    assert result["summary"]["f1"] == pytest.approx(pooled)
    assert result["inferred_labels"][3]["stream"]["cells"] > 0
    assert result["inferred_labels"][3]["memory"]["cells"] > 0
    images = json.loads(next(Path("outputs").glob("*/images.json")).read_bytes())["images"]
    assert all((clean / file).exists() for _, file, *_ in images)


@pytest.mark.parametrize(("name", "jobs"), [("rclp_ablation", 9), ("rclp_baselines", 12)])
@pytest.mark.slow
def test_the_papers_experiments_take_any_multi_label_stream(command, name, jobs):
    _, out, _ = command(f"experiment={name}", "dataset=cifar10_mosaic", "dry_run=true")
    assert f"{jobs} jobs checked" in out

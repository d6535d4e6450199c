"""The real client: offline, with its files read back, and online against a stand-in on loopback."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import wandb
from click.testing import CliRunner
from pictures import TINY, write_classes
from toys import ROOT, SHORT, Crash, CrashAt, experiment, results, train
from wandb.cli import cli
from wandb.util import get_core_path
from wandb_service import Service

from rcl import dashboard, upload
from rcl.config.loading import load_config
from rcl.loggers.wandb_view import WandbView
from rcl.record.watcher import Watcher
from rcl.reporting import read_tables
from rcl.reporting.wandb_upload import table_key


@pytest.fixture(autouse=True)
def service(monkeypatch, tmp_path_factory):
    """Logged out, and pointed away from the live service."""
    home, service = tmp_path_factory.mktemp("home"), Service()
    for name in "API_KEY MODE IDENTITY_TOKEN_FILE PROJECT ENTITY RUN_GROUP DIR SWEEP_ID".split():  # noqa: SIM905
        monkeypatch.delenv(f"WANDB_{name}", raising=False)
    monkeypatch.chdir(home)
    for name in ("HOME", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("NETRC", str(home / "netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", service.url)
    yield service
    wandb.teardown()
    service.shutdown()
    service.server_close()


@pytest.fixture
def logged_in(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "a" * 40)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("rcl.loggers.wandb_run.FINISH_SECONDS", 0.5)
    monkeypatch.setattr(wandb.Api, "_HTTP_TIMEOUT", 1)


@pytest.fixture
def stored(tmp_path):
    """A sweep that was trained without W&B: one run finished, and one stopped."""
    return shutil.copytree(ROOT / "tests/fixtures/format1", tmp_path / "stored")


class Offline:
    """An offline run, as the client's own reader gives it back."""

    def __init__(self, file):
        # What `wandb leet inspect` runs, without a second of Python's start for each file.
        line = [get_core_path(), "leet", "inspect", "--no-observability", "--json"]
        line += ["--run-file", str(file), str(file.parents[1])]
        text = subprocess.run(line, capture_output=True, text=True, check=True).stdout
        self.records, self.files = [*map(json.loads, text.splitlines())], file.parent / "files"
        self.about = self.of("run")[0]
        self.history = [record["item"] for record in self.of("history")]
        self.summary = {}
        for record in self.of("summary"):
            self.summary |= record.get("update", {})

    def of(self, kind):
        return [record[kind] for record in self.records if kind in record]

    def table(self, name):
        (file,) = self.files.glob(f"media/table/{name}_*.table.json")
        return json.loads(file.read_bytes())


def read_back(folder):
    wandb.teardown()
    return [Offline(file) for file in sorted(Path(folder).glob("**/offline-run-*/*.wandb"))]


def view(mode="online", **options):
    return WandbView(project="test", entity=None, mode=mode, **options)


class At(Watcher):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def stepped(self, position):
        if position.step == self.step:
            self.action()


def test_each_job_is_one_run_of_its_sweep_with_config_curves_matrix_and_summary(command):
    status, out, err = command("-m", *SHORT, "logger=wandb", "seed=0,1,2")
    assert (status, err) == (0, "")
    assert out.count("not logged in, so this run is logged offline") == 1
    runs, (job_list,) = read_back("outputs"), Path("outputs/sweeps").iterdir()
    assert len({run.about["run_id"] for run in runs}) == len(runs) == 3
    assert {run.about["run_group"] for run in runs} == {f"sweep-{job_list.stem}"}
    configs = [run.about["config"]["update"] for run in runs]
    assert [config["seed"] for config in configs] == [0, 1, 2]
    assert len({config["variant"] for config in configs}) == 1
    assert configs[0]["strategy"]["name"] == "rclp"

    run, result = runs[0], results()[0]
    matrix = result["matrices"]["class_il"]
    assert [row["step"] for row in run.history if "loss/stream" in row] == [4, 6, 7, 8, 9]
    scores = [row["score/class_il"] for row in run.history if "score/class_il" in row]
    assert scores[-1] == run.summary["class_il"] == result["summary"]["class_il"]
    second = "class_il_by_task/task2"
    curve = [(row["task"], row[second]) for row in run.history if second in row]
    assert curve == [(len(row), row[1]) for row in matrix[1:]]
    assert run.table("matrix/class_il")["data"][1] == [2, *matrix[1], None, None, None]


def test_a_resumed_job_continues_its_run(tmp_path, service, logged_in):
    with pytest.raises(Crash):
        train(experiment(), tmp_path, view(), CrashAt(12))
    result = train(experiment(), tmp_path, view())
    (run,) = service.runs.values()
    assert [row["_step"] for row in run["history"]] == list(range(len(run["history"])))
    scored = [row["task"] for row in run["history"] if "score/class_il" in row]
    assert scored == [len(row) for row in result["matrices"]["class_il"]]


def test_a_refused_run_is_logged_offline_under_its_id(tmp_path, service, logged_in):
    service.is_refusing, lines = True, []
    train(experiment(), tmp_path, view(tell=lines.append))
    assert re.search("permission denied.*logged offline", lines[0])
    (run,) = read_back(tmp_path)
    assert run.about["run_id"] == (tmp_path / "wandb_id.txt").read_text()
    assert "class_il" in run.summary


def test_training_outlives_a_lost_connection_and_an_upload_completes_the_run(
    tmp_path, service, logged_in, impatient, monkeypatch
):
    lines, cut_off = [], At(12, lambda: setattr(service, "is_down", True))
    result = train(experiment(), tmp_path, view(tell=lines.append), cut_off)
    assert "rcl.upload" in lines[-1]
    (run,) = service.runs.values()
    assert "weights_sha256" not in run["summary"]

    service.is_down = False
    monkeypatch.setattr("rcl.loggers.wandb_run.FINISH_SECONDS", 60)
    monkeypatch.setattr(wandb.Api, "_HTTP_TIMEOUT", 60)
    assert upload.main([str(tmp_path), "--project", "test"]) == 0
    assert json.loads(run["summary"])["class_il"] == result["summary"]["class_il"]
    scored = {row["task"] for row in run["history"] if "score/class_il" in row}
    assert scored == {len(row) for row in result["matrices"]["class_il"]}


def test_training_outlives_a_killed_client_and_the_next_job_gets_another(tmp_path, monkeypatch):
    started, popen, lines = [], subprocess.Popen.__init__, []

    def note(process, line, *arguments, **options):
        popen(process, line, *arguments, **options)
        if line[0] == get_core_path():
            started.append(process)

    monkeypatch.setattr(subprocess.Popen, "__init__", note)
    kill = At(12, lambda: started[0].kill())
    train(experiment(), tmp_path / "first", view("offline", tell=lines.append), kill)
    result = train(experiment(), tmp_path / "next", view("offline", tell=lines.append))
    assert ["goes on without it" in line for line in lines] == [True]
    assert read_back(tmp_path / "next")[0].summary["class_il"] == result["summary"]["class_il"]


def test_an_upload_holds_the_finished_runs_and_the_reports_tables(stored):
    assert upload.main([str(stored), "--offline"]) == 0
    run, tables = read_back(stored)
    (result,) = results(stored)
    assert run.about["run_group"] == "sweep-597de00104"
    assert run.summary["bwt"] == result["summary"]["bwt"]
    logged = next(stored.glob("*seed0*/log.csv")).read_text().splitlines()[1:]
    sent = [name for row in run.history for name in row if name.startswith(("loss/", "score/"))]
    assert sorted(sent) == sorted(line.split(",")[3] for line in logged)
    shared = [table for table in read_tables(stored).tables if not table.name.endswith("-missing")]
    for table in shared:
        assert tables.table(f"tables/{table.name}") == {"columns": table.header, "data": table.rows}


def test_a_second_upload_adds_no_run_and_no_point(stored, service, logged_in, capsys):
    assert upload.main([str(stored)]) == 0
    run, _ = service.runs.values()
    points = len(run["history"])
    assert upload.main([str(stored)]) == 0
    assert (len(service.runs), len(run["history"])) == (2, points)
    assert capsys.readouterr().out.count("already there") == 1


def test_an_upload_goes_to_the_project_that_the_runs_name(stored):
    (file,) = stored.glob("*/result.json")
    result = json.loads(file.read_bytes())
    result["config"]["logger"] = {"name": "wandb", "project": "thesis", "group": "chapter2"}
    file.write_text(json.dumps(result))
    assert upload.main([str(stored), "--offline"]) == 0
    run, tables = read_back(stored)
    assert (run.about["project"], tables.about["project"]) == ("thesis", "thesis")
    assert run.about["run_group"] == "chapter2"


def test_an_upload_names_a_damaged_file_and_sends_the_rest(stored, capsys):
    next(stored.glob("*seed0*/log.csv")).write_text("task,epoch\n1,x\n")
    assert upload.main([str(stored), "--offline"]) == 2
    assert "log.csv" in capsys.readouterr().err
    assert [run.about["job_type"] for run in read_back(stored)] == ["report"]


def test_the_commands_ask_for_a_login_and_tell_a_refusal(stored, service, monkeypatch, capsys):
    def complaints():
        assert (upload.main([str(stored)]), dashboard.main([])) == (2, 2)
        return capsys.readouterr().err

    assert complaints().count("Run `wandb login`") == 2
    wandb.teardown()
    monkeypatch.setenv("WANDB_API_KEY", "a" * 40)
    service.is_refusing = True
    assert ["permission denied" in line for line in complaints().splitlines()] == [True, False] * 2


def test_every_metric_that_a_panel_names_is_logged(tmp_path, service, logged_in):
    assert dashboard.main(["--project", "test"]) == 0
    (saved,) = service.views
    assert (saved["entityName"], saved["projectName"]) == ("lab", "test")
    spec = json.loads(saved["spec"])["section"]
    for name, multi_label in (("Single-label", False), ("Multi-label", True)):
        train(experiment(multi_label=multi_label), tmp_path / name, view("offline"))
    single, multi = (read_back(tmp_path / name)[0] for name in ("Single-label", "Multi-label"))

    checked = 0
    for section in spec["panelBankConfig"]["sections"]:
        own = {"Single-label": [single], "Multi-label": [multi]}
        for run in own.get(section["name"], [single, multi]):
            for panel in (panel["config"] for panel in section["panels"]):
                if "xAxis" in panel:
                    logged = {name for row in run.history if panel["xAxis"] in row for name in row}
                else:
                    logged = {name for name, value in run.summary.items() if value is not None}
                for name in panel.get("metrics") or [panel["metricRegex"] + ".*"]:
                    assert any(re.fullmatch(name, one) for one in logged), panel["chartTitle"]
                    checked += 1
    assert checked > 20
    (grouping,) = spec["runSets"][0]["grouping"]
    assert grouping["name"].removesuffix(".value") in single.about["config"]["update"]


QUICK = ("strategy=ncm", "dataset.tasks=1", "backbone.width=8", "logger=wandb")


def counted(service):
    """Each run's job type and variant, which decide whether a mean has it."""
    return {
        key: (run["jobType"], json.loads(run["config"])["variant"]["value"].partition("-")[0])
        for key, run in service.runs.items()
        if run["jobType"] != "report"
    }


def stored_id():
    (file,) = Path("outputs").glob("*/wandb_id.txt")
    return file.read_text()


def test_the_environment_names_the_project_unless_one_is_typed(stored, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "thesis")
    assert load_config("logger=wandb")["logger"]["project"] == "thesis"
    assert load_config("logger=wandb", "logger.project=x")["logger"]["project"] == "x"
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert upload.main([str(stored)]) == 0
    assert [run.about["project"] for run in read_back(stored)] == ["thesis"] * 2


def test_the_dashboard_names_the_mode_that_stops_it(logged_in, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert dashboard.main([]) == 2
    assert "set to offline" in capsys.readouterr().err


def test_a_project_that_the_client_refuses_is_refused_before_training(command, monkeypatch):
    with pytest.raises(wandb.errors.UsageError):
        wandb.Settings(project="lab/thesis")
    status, _, err = command(*QUICK, "logger.project=lab/thesis")
    assert (status, "The team goes in logger.entity" in err) == (2, True)
    monkeypatch.setenv("WANDB_PROJECT", "a:b")
    assert "WANDB_PROJECT=a:b cannot name" in command(*QUICK).err
    assert not Path("outputs").exists()


def test_a_bare_sync_sends_an_offline_run_and_not_the_one_that_it_replaced(
    command, service, logged_in
):
    for _ in range(2):
        assert command(*QUICK, "logger.mode=offline", "rerun=true").status == 0
    assert CliRunner().invoke(cli.sync, ["--yes"]).exit_code == 0
    assert counted(service) == {stored_id(): ("train", "ncm")}


def test_a_replaced_run_leaves_the_means_when_its_replacement_is_whole(
    tmp_path, service, logged_in
):
    def kinds():
        return [kind for kind, _ in counted(service).values()]

    run = experiment(epochs=1, checkpoint_seconds=0)
    train(run, tmp_path, view())
    with pytest.raises(Crash):
        train(run, tmp_path, view(), CrashAt(3), rerun=True)
    assert kinds() == ["train", "train"]
    train(run, tmp_path, view(), rerun=True)
    assert [*counted(service).values()] == [("replaced",) * 2, ("train", "ExperienceReplay")]

    train(run, tmp_path, rerun=True)
    assert upload.main([str(tmp_path), "--project", "test"]) == 0
    assert kinds() == ["replaced", "replaced", "train"]
    assert not list(tmp_path.glob("wandb_replaced*"))


def test_under_an_agent_its_id_is_stored_and_a_finished_point_gets_its_score(
    command, service, logged_in, monkeypatch
):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    monkeypatch.setenv("WANDB_PROJECT", "search")
    for point in ("first", "second"):
        monkeypatch.setenv("WANDB_RUN_ID", point)
        assert command(*QUICK).status == 0
        wandb.teardown()
        summary = json.loads(service.runs[point]["summary"])
        assert summary["class_il"] == results()[0]["summary"]["class_il"]
    assert stored_id() == "first"
    assert counted(service) == {"first": ("train", "ncm"), "second": ("repeat", "repeat")}


def test_on_windows_the_clients_paths_stay_short(stored, monkeypatch):
    monkeypatch.setattr("rcl.base.files.on_windows", lambda: True)
    assert upload.main([str(stored), "--offline"]) == 0
    assert (len(read_back(stored)), len(read_back("."))) == (0, 2)
    name = read_tables(stored).tables[0].name
    longest = table_key("x" * 80 + "-inferred-labels")
    (file,) = Path().glob(f"wandb/offline-run-*/files/media/table/tables/{name}_*")
    assert len(str(file).replace(f"tables/{name}", longest)) <= 170
    assert table_key("x" * 40 + "y" + "x" * 39 + "-inferred-labels") != longest


def test_no_path_and_no_file_name_leaves_this_computer(command, tmp_path):
    for root in ("SMITH_scans", "JONES_scans"):
        write_classes(root, {"a": 6, "b": 6})
        shutil.copy(f"{root}/a/1.png", f"{root}/b/JANE_DOE.png")
        typed = (
            "dataset=folder",
            f"dataset.path={root}",
            *TINY,
            "logger=wandb",
            "logger.mode=offline",
        )
        assert "JANE_DOE" in command(*typed).out
    assert upload.main(["outputs", "--offline"]) == 0
    sent = [file for pattern in ("*.wandb", "*.table.json") for file in Path().rglob(pattern)]
    assert len(sent) > 4
    for file in sent:
        assert not re.search(rb"JANE_DOE|SMITH|JONES", file.name.encode() + file.read_bytes())
    for file in Path().rglob("*.table.json"):
        assert str(tmp_path) not in file.read_text()
    assert str(tmp_path) not in str([run.about for run in read_back("outputs")])

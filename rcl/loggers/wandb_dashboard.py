"""A saved view of a W&B project: curves and final scores, with the seeds of a setting averaged."""

import wandb
from wandb_workspaces import workspaces
from wandb_workspaces.reports.v2.interface import BarPlot, LinePlot

from rcl.base.errors import UserError
from rcl.loggers.wandb_place import check_project, default_project
from rcl.loggers.wandb_run import client_mode, logged_in, refusals_explained, switched_off
from rcl.record.formatting import LABELS

# The scores that follow each task, and those that only the summary has.
SCORES = {
    "Single-label": (["class_il", "task_il"], ["head", "middle", "tail"]),
    "Multi-label": (["f1", "auroc", "ap"], ["always_yes_f1"]),
}
UNCOUNTED = ("report", "replaced", "repeat")  # job types


def save_dashboard(*, project: str | None, entity: str | None) -> str:
    """Returns its address."""
    project = project or default_project()
    check_project(project, "--project")
    with refusals_explained("A project exists once it has a run."):
        if (mode := client_mode()) != "online":
            raise switched_off(mode)
        if not logged_in():
            raise UserError("You are not logged in to W&B. Run `wandb login` first.")
        entity = entity or wandb.Api().default_entity or ""
        return dashboard(project, entity).save().url


def dashboard(project: str, entity: str) -> workspaces.Workspace:
    sections = {title: score_panels(*names) for title, names in SCORES.items()}
    sections["Forgetting"] = [final("bwt", "BWT"), final("forgetting", "Forgetting")]
    sections["Training"] = [
        LinePlot(title="Loss terms", x="step", metric_regex="^loss/"),
        final("cost/train_seconds", "Training seconds"),
        final("cost/peak_memory_bytes", "Peak memory, bytes"),
    ]
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="Continual learning",
        sections=[
            workspaces.Section(name=title, panels=[*shown], is_open=True)
            for title, shown in sections.items()
        ],
        settings=workspaces.WorkspaceSettings(x_axis="step", max_runs=30),
        runset_settings=workspaces.RunsetSettings(
            filters=[workspaces.Metric("JobType") != kind for kind in UNCOUNTED],
            groupby=[workspaces.Config("variant")],
        ),
    )


def score_panels(followed: list[str], summarised: list[str]) -> list[LinePlot | BarPlot]:
    main = followed[0]
    return [
        *(
            LinePlot(title=f"{LABELS[name]} after each task", x="task", y=[f"score/{name}"])
            for name in followed
        ),
        LinePlot(title=f"{LABELS[main]} of the first task", x="task", y=[f"{main}_by_task/task1"]),
        *(final(name, f"Final {LABELS[name]}") for name in followed + summarised),
    ]


def final(name: str, title: str) -> BarPlot:
    return BarPlot(title=title, metrics=[name])

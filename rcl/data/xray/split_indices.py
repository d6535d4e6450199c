"""The splits that the RCLP paper's authors publish, in the folder indices of their repository.

An NIH index is a row of the label table. A CheXpert index is a patient, of train.csv and then of
valid.csv. A task's indices are places within its split.
"""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from rcl.base.errors import UserError
from rcl.data.split_names import SPLITS
from rcl.data.xray.cohort import Cohort, first_frontal
from rcl.data.xray.radiograph import Hospital, Radiograph

SOURCE = "https://github.com/marinaceccon1/RCLP"
SUFFIXES = {"NIH": "nih", "CheXpert": "cxp"}

Tasks = Sequence[tuple[str, Sequence[str]]]  # each one's domain and findings


def index_files(folder: Path, domains: Sequence[str]) -> list[Path]:
    kinds = [*(SUFFIXES[domain] for domain in domains), "tasks"]
    return [folder / f"{split}_indices_{kind}.txt" for split in SPLITS for kind in kinds]


def published_cohort(folder: Path, hospital: Hospital, tasks: Tasks) -> Cohort:
    """The tasks' indices show whether the label table is the one that the authors counted in."""
    images, cohort = numbered(hospital), {}
    for split in SPLITS:
        file, of_tasks = (
            folder / f"{split}_indices_{kind}.txt" for kind in (SUFFIXES[hospital.domain], "tasks")
        )
        rows = sorted({row for line in lines_in(file) for row in line})
        cohort[split] = [images[row] for row in rows if 0 <= row < len(images)]
        listed = lines_in(of_tasks)
        agrees = len(listed) == len(tasks) and all(
            {*members} == places_with(findings, cohort[split])
            for (domain, findings), members in zip(tasks, listed, strict=True)
            if domain == hospital.domain
        )
        if not agrees or len(cohort[split]) < len(rows):
            raise UserError(
                f"{file} and {of_tasks.name} do not fit {hospital.sources[0].name}.\n"
                "They need the whole table in its published order, and for NIH that of 2020."
            )
    patients = [{image.patient for image in part} for part in cohort.values()]
    if sum(map(len, patients)) > len(set().union(*patients)):
        raise UserError(f"{folder} has a patient in two splits. Get its files again from {SOURCE}.")
    return cohort


def numbered(hospital: Hospital) -> list[Radiograph]:
    if hospital.domain == "NIH":
        return sorted(hospital.radiographs, key=lambda image: image.line)
    patients = groupby(hospital.radiographs, lambda image: image.patient)
    chosen = [first_frontal([*images]) for _, images in patients]
    return sorted(chosen, key=lambda image: image.official_test)


def places_with(findings: Sequence[str], images: Sequence[Radiograph]) -> set[int]:
    return {place for place, image in enumerate(images) if image.findings.intersection(findings)}


def lines_in(file: Path) -> list[list[int]]:
    try:
        return [[*map(int, line.split())] for line in file.read_text("utf-8-sig").splitlines()]
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it holds more than whole numbers"
        raise UserError(
            f"dataset.split_indices cannot read {file}: {cause}.\n"
            f"Give the folder indices of {SOURCE}."
        ) from error

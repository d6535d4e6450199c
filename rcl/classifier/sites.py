"""A model's sums as a file for another site, and that file's way into a model."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.files import DamagedFileError
from rcl.base.outputs import check_replaceable
from rcl.base.tensor_files import load_tensors, save_sealed, tensor_file
from rcl.base.wording import counted, some
from rcl.classifier.contents import Contents, check_limits, sums_of
from rcl.classifier.ledger import Ledger, Site
from rcl.classifier.recipe import name_in
from rcl.classifier.versions import Edit
from rcl.data.own.listing import refuse_lookalikes
from rcl.discriminant.moments import IMAGES_AT_A_TIME
from rcl.discriminant.sample import Sample, Sums, ranks_in_class
from rcl.record.migrations import SUMS_FORMAT, migrate_sums

LEAST_UNITS = 10  # in any one sum
MOST_LEVERAGE = 0.5  # the share of one image in the combination of sums that isolates it best
PROBE_TOLERANCE = 2e-3
MEAN_VALUES, MEAN_TOLERANCE = 64, 1e-5


def share(ledger: Ledger, number: int | None, file: Path) -> list[str]:
    """Of the model's own training images. Returns what to tell."""
    with ledger.reading():
        version, model = ledger.version(number), ledger.fact("id")
        check_replaceable(file, f"share {model}")
        contents = Contents.of(ledger, version, with_sites=False)
        embedder = ledger.embedders()[version.embedder]
    sample, names = contents.trained, contents.roster.class_names
    is_shared = hiding_classes(sample)
    if not is_shared.any():
        raise UserError(
            f"No class of {ledger.folder} has the {LEAST_UNITS} pictures or groups that would hide "
            "an image, so nothing is shared."
        )
    sample = replace(sample, labels=sample.labels.of_classes(is_shared.nonzero().flatten()))
    rows = None if sample.labels.multi_label else sample.labels.positive_cells()[0]
    sums = Sums.of(*sample.moments(rows, LEAST_UNITS))
    poolings = contents.patches and replace(contents.patches.poolings, labels=sample.labels)
    record = {
        "model": model,
        "backbone": Path(name_in(embedder["recipe"])).name,
        "preprocessing": embedder["preprocessing"],
        "probe": embedder["probe"],
        "multi_label": sample.labels.multi_label,
        "class_names": [*compress(names, is_shared)],
        "precision": embedder["recipe"]["precision"],
        "sums": [*sums],
        "patch_sums": poolings and [*Sums.of(*poolings.moments(rows, LEAST_UNITS))],
    }
    save_sealed(record, file, SUMS_FORMAT, f"share {model}")
    lines = [f"Shared {counted(sums.images, 'image')} of {counted(len(sums.counts), 'class')}."]
    has_images = contents.trained.labels.positive_cells()[1].bincount(minlength=len(names)) > 0
    if small := [*compress(names, has_images & ~is_shared)]:
        lines.append(f"Left out, as too small to hide an image: {some(small)}.")
    if sites := [site.source for site in contents.roster.sites]:
        lines.append(f"Left out, as other sites' sums: {some(sites)}.")
    return [*lines, f"Sums: {file}"]


def hiding_classes(sample: Sample) -> Tensor:
    """A mask. Multi-label sums can be subtracted from each other, so they are judged together."""
    rows, classes = sample.labels.positive_cells()
    units = ranks_in_class(sample.units[rows], classes, len(sample.labels.columns))[1]
    is_shared = units >= LEAST_UNITS
    while sample.labels.multi_label and is_shared.any():
        shared = is_shared.nonzero().flatten()
        if (exposing := most_exposing(sample, shared)) is None:
            break
        is_shared[shared[exposing]] = False
    return is_shared


def most_exposing(sample: Sample, classes: Tensor) -> int | None:
    """The place of the class that does most to isolate an image, if any can be isolated."""
    labels = sample.labels.of_classes(classes)

    def memberships(start: int) -> Tensor:
        positive = labels[start : start + IMAGES_AT_A_TIME].positive.double()
        return torch.cat([positive, positive.new_ones(len(positive), 1)], dim=1)

    starts = range(0, len(labels), IMAGES_AT_A_TIME)
    overlaps = sum((part.T @ part for part in map(memberships, starts)), torch.tensor(0))
    inverse = torch.linalg.pinv(overlaps, rtol=1e-10, hermitian=True)
    for part in map(memberships, starts):
        weights = part @ inverse
        leverage, row = (weights * part).sum(1).max(0)
        if leverage >= MOST_LEVERAGE:
            return int(weights[row, :-1].abs().argmax())
    return None


def merge(edit: Edit, files: Sequence[Path], source: str | None = None) -> None:
    """Later sums of the same site, under the same source, take the place of its earlier ones."""
    before = edit.ledger.sites(edit.version.number)
    sites = before
    for file in files:
        site = added_site(edit, file, source, sites)
        sites = [*(other for other in sites if other.source != site.source), site]
    edit.ledger.set_sites(edit.version.number, sites)
    images = sum(site.images for site in sites if site not in before)
    edit.changes.append(f"merged the sums of {counted(images, 'image')}")
    if replaced := [site.source for site in before if site not in sites]:
        edit.remarks.append(f"They replace the earlier sums of {some(replaced)}.")


def added_site(edit: Edit, file: Path, source: str | None, sites: Sequence[Site]) -> Site:
    ledger, version = edit.ledger, edit.version
    record, sums = read_sums(file)
    check_fits(edit, file, record)
    renamed, source = version.renamed, source or file.stem.encode(errors="replace").decode()
    names = [renamed.get(name, name) for name in record["class_names"]]
    if ledger.multi_label and len({*names}) < len(names):
        raise UserError(f"{file} has classes that are one here. Join them at its site too.")
    mean = sums.mean[:MEAN_VALUES].tolist()
    site = Site(source, record["model"], f"sums {uuid.uuid4().hex}", sums.images, mean, names)
    for other in sites:
        check_distinct(file, site, other)
        if other.source == source and is_unchanged(sums, sums_of(ledger, other), names, other):
            raise UserError(f"The model has the sums in {file} already, as the source {source}.")
    if source in ledger.sources().values():
        raise UserError(f"The model has images of a source {source}. Give another --source.")
    known = {*ledger.class_ids()}.union(*(other.class_names for other in sites))
    refuse_lookalikes(names, "class", file, known)
    check_limits(0, {*known, *names})
    kept = {kind: record[kind] for kind in ("sums", "patch_sums")}
    ledger.set_blob(site.blob, tensor_file(kept, SUMS_FORMAT))
    return site


def read_sums(file: Path) -> tuple[dict[str, Any], Sums]:
    record = migrate_sums(load_tensors(file, SUMS_FORMAT) if is_zipfile(file) else {})
    try:
        sums, names = Sums(*record["sums"]), record["class_names"]
        poolings = record["patch_sums"] and Sums(*record["patch_sums"])
        is_sound = (
            are_sound(sums, len(names), len(record["probe"]))
            and (not poolings or are_sound(poolings, len(names), len(poolings.mean)))
            and all(isinstance(text, str) for text in (*names, record["model"], record["backbone"]))
        )
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError, IndexError):
        is_sound = False
    if not is_sound:
        raise DamagedFileError(f"{file} holds no sums. Give a file that rcl share wrote.")
    return record, sums


def are_sound(sums: Sums, classes: int, width: int) -> bool:
    parts = sums.counts.shape[1]
    shapes = [(width,), (width, width), (classes, parts, width), (classes, parts), (classes,)]
    return (
        [part.shape for part in sums[1:]] == shapes
        and all(part.dtype == torch.float32 and part.isfinite().all() for part in sums[1:])
        and bool(sums.counts.min() >= 0 and sums.counts.sum(1).min() > 0)
        and bool(sums.images >= sums.counts.sum(1).max())
    )


def check_fits(edit: Edit, file: Path, record: dict[str, Any]) -> None:
    ledger = edit.ledger
    own = ledger.embedders()[edit.version.embedder]
    probes = torch.tensor(own["probe"]), torch.tensor(record["probe"])
    if len(probes[0]) != len(probes[1]) or not torch.allclose(*probes, atol=PROBE_TOLERANCE):
        raise UserError(
            f"{file} is of another backbone, {record['backbone']}, than the model's "
            f"{name_in(own['recipe'])}. Both sites need the same weights and image size."
        )
    if record["precision"] != own["recipe"]["precision"]:
        raise UserError(
            f"{file} is in {record['precision']}. Give both sites the same --precision."
        )
    if record["patch_sums"] and len(Sums(*record["patch_sums"]).mean) != 2 * own["grid"][2]:
        record["patch_sums"] = None  # this model has no patches
    if record["preprocessing"] != own["preprocessing"]:
        raise UserError(
            f"{file} is of images in another size or contrast. "
            "Give both sites the same --image-size, and the same --window or --percentiles."
        )
    if record["multi_label"] != ledger.multi_label:
        raise UserError(f"Of {file} and the model, one is multi-label and one is not.")
    if record["model"] == ledger.fact("id"):
        raise UserError(f"{file} is of this very model, or a copy of it, which has its images.")


def is_unchanged(sums: Sums, merged: Sums | None, names: list[str], site: Site) -> bool:
    """A site may have corrected its labels, and kept its images."""
    if not merged or names != site.class_names or sums.sums.shape != merged.sums.shape:
        return False
    return torch.allclose(sums.sums, merged.sums) and sums.images == merged.images


def check_distinct(file: Path, site: Site, other: Site) -> None:
    means = torch.tensor(site.mean), torch.tensor(other.mean)
    is_same = site.images == other.images and torch.allclose(*means, atol=MEAN_TOLERANCE)
    is_update = (site.source, site.model) == (other.source, other.model)
    if is_same and not is_update:
        raise UserError(f"The model has the sums in {file} already, as the source {other.source}.")
    if site.model == other.model and not is_update:
        raise UserError(
            f"The model has earlier sums of the same site as {file}. "
            f"To replace them, give --source {other.source}."
        )
    if site.source == other.source and not is_update:
        raise UserError(f"Another site's sums are called {site.source}. Give another --source.")

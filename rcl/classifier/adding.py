"""Bring pictures into a ledger: embed those that it lacks, and find their copies."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.wording import counted, some
from rcl.classifier.ledger import Embedding, Files, Label, Ledger
from rcl.classifier.recipe import RANDOM_BACKBONE, Choices, Recipe, name_in
from rcl.classifier.recognising import Looks, linked_copies
from rcl.classifier.versions import Edit, Machine
from rcl.data.images.form import Form
from rcl.data.images.sketches import outlines
from rcl.data.location import find_cache_root
from rcl.data.messages import WARNING
from rcl.data.sources import Source
from rcl.discriminant.patches import poolings_of

Place = tuple[Sequence[Source], int]


class Picked(Sequence[Source]):
    """Some rows of several collections, none of which is read before it is asked for."""

    def __init__(self, places: Sequence[Place]) -> None:
        self.places = places

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: Any) -> Any:
        sources, place = self.places[row]
        return sources[place]


def add_features(
    edit: Edit,
    offered: Mapping[str, Place],
    labels: dict[str, Label],
    files: Files,
    choices: Choices,
) -> dict[str, Embedding]:
    """Of all pictures by digest. Those that another backbone cannot embed leave `labels`."""
    ledger, version = edit.ledger, edit.version
    recipes = {number: each["recipe"] for number, each in ledger.embedders().items()}
    recipe = choices.recipe(recipes.get(version.embedder))
    number = max((number for number, each in recipes.items() if each == recipe), default=0)
    embeddings = ledger.embeddings(number)
    wanted = {digest: place for digest, place in offered.items() if digest not in embeddings}
    if recipes and number != version.embedder:
        wanted = still_there(
            edit, wanted, [d for d in labels if d not in embeddings], labels, files
        )
        edit.changes.append(f"changed to {name_in(recipe)}")
    if wanted or not number:
        number = add_embedded(edit, number, recipe, wanted, embeddings, files)
        embeddings = ledger.embeddings(number)
    version.embedder = number
    return embeddings


def add_embedded(
    edit: Edit,
    number: int,
    recipe: Recipe,
    wanted: Mapping[str, Place],
    known: Mapping[str, Embedding],
    files: Files,
) -> int:
    """`number` is the embedder's, or 0 for a new one. Returns the number that it then has."""
    from rcl.classifier.embedder import Embedder  # here, as a correction needs no network

    ledger, machine, sources = edit.ledger, edit.machine, Picked([*wanted.values()])
    embedder = Embedder.stored(ledger, number, machine) if number else Embedder.new(recipe, machine)
    if not number and recipe["backbone"]["architecture"] == RANDOM_BACKBONE:
        edit.remarks.append(f"{WARNING}this backbone is random, and serves only for trials.")
    if not wanted:
        return embedder.add_to(ledger, recipe)
    form, first = embedder.form, ledger.next_embedding()

    def keep_patches(row: int, grids: Tensor) -> None:
        ledger.set_patches(first + row, poolings_of(grids).numpy(), grids.numpy())

    features, likenesses, sketches, remarks = embedder.embed(
        sources, keep_patches if ledger.multi_label else None, is_first=not known
    )
    edit.remarks += remarks
    if not number or embedder.form != form:
        number = embedder.add_to(ledger, recipe)
    new = with_copies(edit, Looks(sources, likenesses, sketches), known, files, embedder.form)
    ledger.add_embeddings(number, dict(zip(wanted, new, strict=True)), features)
    root = str(find_cache_root(machine.cache_root).absolute())
    ledger.set_fact("cache_roots", sorted({*(ledger.fact("cache_roots") or ()), root}))
    return number


def still_there(
    edit: Edit, wanted: dict[str, Place], lacking: list[str], labels: dict[str, Label], files: Files
) -> dict[str, Place]:
    """What another backbone can embed. The rest stays in the earlier versions alone."""
    ledger, number, gone = edit.ledger, edit.version.number, []
    for digest in lacking:
        source = wanted[digest][0][wanted[digest][1]] if digest in wanted else None
        if source is None or (isinstance(source, Path) and not source.exists()):
            wanted.pop(digest, None)
            if path := files.in_place(digest):
                wanted[digest] = [Path(path)], 0
            else:
                gone.append(digest)
    if gone and len(gone) == len(labels) and not wanted:
        raise UserError(
            "None of the model's images is still in place, so it cannot be embedded again. "
            "Give the images where they are now."
        )
    if gone:
        ledger.set_labels(number, dict.fromkeys(gone))
        names = sorted(files.path(digest) or "(in memory)" for digest in gone)
        edit.changes.append(f"left out {counted(len(gone), 'image')}")
        edit.remarks.append(f"{WARNING}left out, as their files are gone or changed:")
        edit.remarks += [f"  {name}" for name in dict.fromkeys(names)]
        for digest in gone:
            del labels[digest]
    if sites := ledger.sites(number):
        ledger.set_sites(number, [])
        names = [site.source for site in sites]
        edit.remarks.append(f"{WARNING}left out, until they are shared again: {some(names)}.")
    return wanted


def with_copies(
    edit: Edit, looks: Looks, known: Mapping[str, Embedding], files: Files, form: Form
) -> list[Embedding]:
    """A new picture may join two known sets of copies."""
    first, sets = edit.ledger.next_embedding(), linked_copies(looks, known, files, form)
    met: dict[int, str] = {}
    for digest in [member for member in sets if isinstance(member, str)]:
        sets.merge(digest, met.setdefault(known[digest].copies, digest))
    numbers, joined = [0] * len(looks.likenesses), {}
    for subset in sets.subsets():
        own = {m: known[m].copies if isinstance(m, str) else first + m for m in subset}
        shared = min(own.values())
        for member, number in own.items():
            if isinstance(member, str):
                joined[number] = shared
            else:
                numbers[member] = shared
    edit.ledger.set_copies({e.id: joined[e.copies] for e in known.values() if e.copies in joined})
    rounded = outlines(looks.sketches).round().astype(np.uint8)
    return [
        Embedding(first + row, likeness, rounded[row].tobytes(), numbers[row])
        for row, likeness in enumerate(looks.likenesses)
    ]


def add_graph(ledger: Ledger, number: int, machine: Machine) -> None:
    """With it, `rcl predict` needs no torch. A backbone that cannot be exported does without."""
    if number in (tried := ledger.fact("graphs") or []):
        return
    from rcl.classifier.embedder import Embedder

    embedder = Embedder.stored(ledger, number, replace(machine, device="cpu"))
    with suppress(UserError):
        ledger.set_blob(f"graph {number}", embedder.cached.graph())
    ledger.set_fact("graphs", [*tried, number])

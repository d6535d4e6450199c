"""Take pictures, classes and sites out of every version of a model, and out of the caches."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from rcl.base.errors import UserError, guess
from rcl.base.wording import counted, some
from rcl.classifier.ledger import Files, Label, Ledger
from rcl.classifier.marks import Marks, classes_in
from rcl.classifier.recognising import recognised
from rcl.classifier.versions import Edit
from rcl.data.images.form import Form
from rcl.data.images.sketches import MOST_COPIES
from rcl.data.location import find_cache_root
from rcl.data.messages import WARNING
from rcl.data.sources import Source, name_of
from rcl.features.erasing import erase_pictures


def forget(
    edit: Edit,
    images: Sequence[Source] = (),
    *,
    folders: Sequence[Path] = (),
    classes: Sequence[str] = (),
    groups: Sequence[str] = (),
    sources: Sequence[str] = (),
) -> None:
    """Under `folders`, it also finds the pictures whose files are gone."""
    ledger, files, labels = edit.ledger, edit.ledger.files(), latest_labels(edit.ledger)
    pictures, sites, ids = ledger.sources(), ledger.sites(), ledger.class_ids()
    for name in classes:
        if holders := [site.source for site in sites if name in site.class_names]:
            raise UserError(
                f"{name} is in the sums of {some({*holders})}, from which no class can be taken. "
                "Forget that source, and merge sums without the class."
            )
    labelled = classes_in((label.marks for label in labels.values()), ids)
    require("class", classes, {*labelled, *edit.version.named})
    require("group", groups, {label.group for label in labels.values()} - {""})
    require("source", sources, {*pictures.values(), *(site.source for site in sites)})

    bits = 0 if ledger.multi_label else sum(1 << ids[name] for name in {*classes} & {*ids})
    named = {d for d, own in labels.items() if own.group in groups or own.marks.positive & bits}
    named |= {digest for digest, source in pictures.items() if source in sources}
    named |= shown_in(edit, images, folders, files) if images or folders else set()
    digests = with_copies(ledger, named)
    for source in sorted({site.source for site in sites} & {*sources}):
        ledger.erase_site(source)
        edit.changes.append("forgot a site's sums")
    for name in dict.fromkeys(classes):
        if ledger.multi_label and name in ids:
            ledger.erase_class(name)
        forget_settings(edit, name)
    if classes:
        edit.changes.append(f"forgot {counted(len({*classes}), 'class')}")
    if digests:
        erase(edit, digests, files)
    if copies := len(digests - named):
        edit.remarks.append(f"Among them, as copies of those named: {counted(copies, 'image')}.")
    ledger.erase_unused_classes()


def latest_labels(ledger: Ledger) -> dict[str, Label]:
    """With those of the pictures that only earlier versions have."""
    rows = ledger.execute("SELECT digest, positive, known, grouping FROM labels ORDER BY first")
    return {
        digest: Label(Marks.of(positive, known), group) for digest, positive, known, group in rows
    }


def require(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            choices = f"It has {some(sorted(known), 10)}." if known else "It has none."
            raise UserError(f"The model has no {kind} {name!r}. {guess(name, known)}{choices}")


def shown_in(
    edit: Edit, images: Sequence[Source], folders: Sequence[Path], files: Files
) -> set[str]:
    """A file that exists counts by its content, and one that is gone by its path."""
    ledger = edit.ledger
    paths = [os.path.abspath(x) if isinstance(x, Path) else "" for x in (*images, *folders)]  # noqa: PTH100
    starts, typed = tuple(path + os.sep for path in paths[len(images) :]), {*paths}
    gone = [
        (path, digest)
        for path, digest, _ in files.rows
        if (path in typed or path.startswith(starts)) and not Path(path).exists()
    ]
    digests, strange = {digest for _, digest in gone}, dict(enumerate(images))
    for number, embedder in reversed(ledger.embedders().items()):
        known = ledger.embeddings(number)
        found = recognised([*strange.values()], known, files, Form.of(embedder))[1]
        for row, own in zip([*strange], found, strict=True):
            if 0 < len(own) <= MOST_COPIES:
                digests.update(own)
                del strange[row]
    names = [name_of(source) for source in strange.values()]
    if not digests:
        raise UserError(f"The model has none of these images: {some([*names, *folders], 5)}.")
    if names:
        edit.remarks.append(
            f"{WARNING}not in the model ({counted(len(names), 'image')}): {some(names, 5)}."
        )
    if changed := [images[row] for row in strange if paths[row] in files.latest]:
        edit.remarks.append(
            f"{WARNING}it keeps the other pictures that were at {some(changed, 5)}. "
            "To forget those, move these files away and repeat the command."
        )
    return digests


def with_copies(ledger: Ledger, digests: set[str]) -> set[str]:
    """Many pictures that look the same are a scene, and of those only identical ones count."""
    found = set(digests)
    for number in ledger.embedders():
        known, sets = ledger.embeddings(number), dict[int, set[bytes]]()
        for each in known.values():
            sets.setdefault(each.copies, set()).add(each.likeness)
        likenesses: set[bytes] = set()
        for each in (known[digest] for digest in digests & known.keys()):
            own = sets[each.copies]
            likenesses |= own if len(own) <= MOST_COPIES else {each.likeness}
        found |= {digest for digest, each in known.items() if each.likeness in likenesses}
    return found


def forget_settings(edit: Edit, name: str) -> None:
    version = edit.version
    version.targets.pop(name, None)
    version.descriptions.pop(name, None)
    version.named = [other for other in version.named if other != name]
    version.renamed = {old: new for old, new in version.renamed.items() if new != name}
    if isinstance(version.shares, dict):
        version.shares.pop(name, None)


def erase(edit: Edit, digests: set[str], files: Files) -> None:
    """The caches come first, so that the same command can follow a kill."""
    ledger = edit.ledger
    roots = {*map(Path, ledger.fact("cache_roots")), find_cache_root(edit.machine.cache_root)}
    likenesses = ledger.likenesses(digests)
    for root in roots:
        erase_pictures(root, digests, likenesses)
    ledger.erase_pictures(digests)
    edit.changes.append(f"forgot {counted(len(digests), 'image')}")
    if any(Path(path).exists() for path, digest, _ in files.rows if digest in digests):
        edit.remarks.append("Your own files are not deleted, and rcl learn would add them again.")

"""The edits that touch no picture: a class's name, and the targets and shares that last."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

from rcl.base.errors import UserError
from rcl.base.rules import check_range
from rcl.base.wording import counted, some
from rcl.classifier.contents import Roster, check_limits
from rcl.classifier.forgetting import require
from rcl.classifier.marks import Marks, classes_in
from rcl.classifier.versions import Edit
from rcl.data.messages import WARNING
from rcl.data.own.cells import CONTROL_CHARACTER
from rcl.data.own.listing import clean_name, refuse_lookalikes
from rcl.metrics.operating_points import Target
from rcl.models.class_texts import NO_TEXT_ENCODER


def rename(edit: Edit, old: str, new: str) -> None:
    """If `new` exists, the two become one. Later lessons may go on using the old name."""
    ledger, version, old, new = edit.ledger, edit.version, clean_name(old), clean_name(new)
    labels, sites = ledger.labels(version.number), ledger.sites(version.number)
    own = classes_in((label.marks for label in labels.values()), ledger.class_ids())
    names = {*own, *version.named}.union(*(site.class_names for site in sites))
    require("class", [old], names)
    new = plain_name(new)
    if old == new:
        return
    refuse_lookalikes([new], "class", ledger.folder, names - {old})
    if ledger.multi_label and (both := [s.source for s in sites if {old, new} <= {*s.class_names}]):
        raise UserError(
            f"The sums of {some(both)} do not say which images show both {old} and {new}. "
            "Join the classes there, and merge its new sums first."
        )
    ids, joins = ledger.class_ids([old, new]), new in names
    renamed = cache(partial(Marks.renamed, old=1 << ids[old], new=1 << ids[new], joins=joins))
    changed = {d: x._replace(marks=renamed(x.marks)) for d, x in labels.items()}
    ledger.set_labels(version.number, {d: x for d, x in changed.items() if x != labels[d]})
    ledger.set_sites(
        version.number,
        [s._replace(class_names=[new if n == old else n for n in s.class_names]) for s in sites],
    )
    aliases = {was: new if now == old else now for was, now in version.renamed.items()}
    version.renamed = {was: now for was, now in (aliases | {old: new}).items() if was != new}
    version.named = [*dict.fromkeys(new if name == old else name for name in version.named)]
    if old in version.descriptions:
        version.descriptions.setdefault(new, version.descriptions.pop(old))
    if old in version.targets:
        version.targets.setdefault(new, version.targets.pop(old))
    if isinstance(shares := version.shares, dict) and old in shares:
        shares[new] = min(0.99, shares.pop(old) + shares.get(new, 0))
    edit.changes.append(f"joined {old} to {new}" if joins else f"renamed {old} to {new}")


def set_names(edit: Edit, names: Sequence[str], descriptions: Mapping[str, str]) -> None:
    """These classes need no image. Nor does one that first comes with a description."""
    ledger, version = edit.ledger, edit.version
    embedder = ledger.embedders()[version.embedder]
    if not embedder["reads_names"]:
        if names or descriptions:
            raise UserError(f"A class's name or description {NO_TEXT_ENCODER}.")
        if version.named:
            edit.remarks.append(
                f"{WARNING}this backbone reads no names, so these classes stay only if they have "
                f"images: {some(version.named)}."
            )
        version.named = []
    if not names and not descriptions:
        return
    described = {plain_name(name): plain_text(text) for name, text in descriptions.items()}
    known = Roster(ledger, version).class_names
    wanted = dict.fromkeys([*map(plain_name, names), *(n for n in described if n not in known)])
    new = [name for name in wanted if name not in version.named]
    refuse_lookalikes(new, "class", ledger.folder, {*known})
    check_limits(0, {*known, *new})
    if new:
        version.named += new
        edit.changes.append(f"named {counted(len(new), 'class')}")
    if changed := [n for n, text in described.items() if version.descriptions.get(n, "") != text]:
        version.descriptions = {
            n: text for n, text in (version.descriptions | described).items() if text
        }
        edit.changes.append(f"described {counted(len(changed), 'class')}")


def plain_name(typed: str) -> str:
    if not (name := plain_text(clean_name(typed))):
        raise UserError(f"{typed!r} is no name for a class. Give plain text.")
    return name


def plain_text(text: str) -> str:
    if CONTROL_CHARACTER.search(text) or text.encode(errors="replace").decode() != text:
        raise UserError(f"{text!r} is no name for a class. Give plain text.")
    return text.strip()


def set_targets(
    edit: Edit,
    targets: Mapping[str, Target],
    shares: str | Mapping[str, float] | None,
    *,
    reset: bool = False,
) -> None:
    """The target under the empty name replaces those of all classes, and holds for later ones."""
    version, names = edit.version, Roster(edit.ledger, edit.version).class_names
    before = dict(version.targets), version.shares
    require("class", filter(None, targets), names)
    if isinstance(shares, Mapping):
        require("class", shares, names)
        check_shares(shares, len(names), multi_label=edit.ledger.multi_label)
    if reset or "" in targets:
        version.targets = {}
    version.targets |= {name: list(target) for name, target in targets.items()}
    if shares or reset:
        version.shares = (dict(shares) if isinstance(shares, Mapping) else shares) or None
    if version.targets != before[0]:
        words = [
            f"{name or 'every class'} to a {t.kind} of {t.rate:g}" for name, t in targets.items()
        ]
        edit.changes.append(f"set {some(words, 3)}" if words else "took the targets away")
    if version.shares != before[1]:
        edit.changes.append("changed the shares in use")


def check_shares(shares: Mapping[str, float], classes: int, *, multi_label: bool) -> None:
    for share in shares.values():
        check_range("shares", share, above=0, below=1)
    total = sum(shares.values())
    if not multi_label and (abs(total - 1) > 0.02 if len(shares) == classes else total >= 1):
        raise UserError(f"The shares add up to {total:g}. Those of all classes must add up to 1.")

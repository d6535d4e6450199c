"""Add pictures to a model, and correct the labels of those that it has."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.wording import counted, some
from rcl.classifier.adding import Place, add_features
from rcl.classifier.contents import check_limits
from rcl.classifier.ledger import Embedding, Files, Label
from rcl.classifier.lessons import Lesson
from rcl.classifier.marks import Marks, bits_of, names_in
from rcl.classifier.recipe import Choices
from rcl.classifier.recognising import identify
from rcl.classifier.settling import set_names
from rcl.classifier.versions import Edit
from rcl.data.images.dicom import patient_of
from rcl.data.messages import WARNING
from rcl.data.own.listing import Earlier
from rcl.data.sources import Source, name_of, unreadable

SPLITS = {"": "", "val": "", "train": "train", "test": "test"}  # nothing is held out to validate


def earlier_of(edit: Edit, files: Files) -> Earlier | None:
    """What a reader must know of the model."""
    if not edit.version.embedder:
        return None
    ledger, version = edit.ledger, edit.version
    sites = [name for site in ledger.sites(version.number) for name in site.class_names]
    names = dict.fromkeys([*ledger.class_ids(), *sites, *version.named])
    return Earlier(class_names=tuple(names), multi_label=ledger.multi_label, files=files.latest)


def learn(
    edit: Edit,
    lessons: Sequence[Lesson],
    files: Files,
    choices: Choices,
    *,
    overrule: bool = False,
    names: Sequence[str] = (),
    descriptions: Mapping[str, str] | None = None,
) -> None:
    """Unless it is to `overrule` them, a lesson does not undo what has been corrected since."""
    ledger, version = edit.ledger, edit.version
    if not version.embedder:
        if not lessons and not names and not descriptions:
            raise UserError(f"{ledger.folder} is no model yet. Give the images to learn from.")
        ledger.set_fact("id", uuid.uuid4().hex)
        ledger.set_fact("multi_label", bool(lessons and lessons[0].multi_label))
    if any(lesson.multi_label != ledger.multi_label for lesson in lessons):
        kind = "multi" if ledger.multi_label else "single"
        raise UserError(f"The model is {kind}-label, and these labels are not. Give that kind.")
    labels, found = ledger.labels(version.number), [identify(x.sources, files) for x in lessons]
    offered, sources, faults = dict[str, Place](), dict[str, str](), []
    for lesson, (digests, _) in zip(lessons, found, strict=True):
        for row, digest in enumerate(digests):
            offered.setdefault(digest, (lesson.sources, row))
            sources.setdefault(digest, lesson.source)
            if not digest:
                faults.append(fault_of(lesson.sources[row], row))
    if faults:
        raise unreadable(faults)
    check_limits(
        len({*labels, *offered}), {*ledger.class_ids()}.union(*(x.class_names for x in lessons))
    )

    embeddings = add_features(edit, offered, labels, files, choices)
    ledger.add_pictures(sources)
    labelling = Labelling(edit, labels, embeddings, offered, overrule=overrule)
    for lesson, (digests, seen) in zip(lessons, found, strict=True):
        ledger.add_files(seen)
        labelling.take(lesson, digests)
    labelling.finish()
    set_names(edit, names, descriptions or {})
    has_class = (version.named and not ledger.multi_label) or any(
        label.marks.positive and label.split != "test" for label in labelling.labels.values()
    )
    if version.number == 1 and not has_class:
        raise UserError("No training image shows any class. Add some.")


def fault_of(source: Source, row: int) -> str:
    if not isinstance(source, Path):
        return f"image {row} (it cannot be loaded)"
    return f"{source} ({'it cannot be opened' if source.exists() else 'No such file'})"


class Labelling:
    def __init__(
        self,
        edit: Edit,
        labels: Mapping[str, Label],
        embeddings: Mapping[str, Embedding],
        offered: Mapping[str, Place],
        *,
        overrule: bool,
    ) -> None:
        self.edit, self.before, self.labels = edit, labels, dict(labels)
        self.embeddings, self.offered, self.overrule = embeddings, offered, overrule
        self.kept, self.unmentioned = set[str](), 0
        self.twins: dict[bytes, list[str]] = defaultdict(list)  # the same pixels in another file
        for digest in labels.keys() - offered.keys():
            self.twins[embeddings[digest].likeness].append(digest)

    def take(self, lesson: Lesson, digests: Sequence[str]) -> None:
        ledger, renamed = self.edit.ledger, self.edit.version.renamed
        for name in lesson.class_names if self.overrule else ():
            renamed.pop(name, None)
        aliases = {name: renamed[name] for name in lesson.class_names if name in renamed}
        ids = ledger.class_ids([*lesson.class_names, *aliases.values()])
        if aliases:
            pairs = [f"{old} as {new}" for old, new in aliases.items()]
            self.edit.remarks.append(f"Read by their new names: {some(pairs)}.")
        said, rename = self.said_in(lesson, digests, ids), renaming(aliases, lesson, ids)
        shown = {name for entry in lesson.entries for name in entry.positive}
        if not lesson.multi_label and (empty := sorted({*lesson.class_names} - shown)):
            self.edit.remarks.append(f"No image is in these folders: {some(empty)}.")
        earlier = ledger.statements(lesson.origin) if lesson.origin else {}
        mentioned = rename(Marks(bits_of(lesson.class_names, ids))).positive
        for digest, (marks, group, split) in said.items():
            if digest not in self.embeddings:
                continue
            twins = self.twins.get(self.embeddings[digest].likeness, [])
            old = self.labels.get(digest) or (self.labels[twins[0]] if twins else Label(Marks()))
            taken = stated = rename(marks)
            if digest in earlier and digest in self.labels and not self.overrule:
                taken = stated.only(rename(Marks(marks.changed_since(earlier[digest]))).positive)
            new = old.marks.overruled(taken)
            if new != old.marks.overruled(stated):
                self.kept.add(digest)
            self.unmentioned |= new.positive & new.known & ~mentioned
            if not group and digest not in self.labels:
                group = patient_in(self.offered[digest])
            self.labels[digest] = Label(new, group or old.group, split or old.split)
            for twin in twins:
                self.labels[twin] = self.labels[twin]._replace(marks=new)
        if lesson.origin:
            news = {d: each.marks for d, each in said.items() if each.marks != earlier.get(d)}
            ledger.set_statements(lesson.origin, news)

    def said_in(
        self, lesson: Lesson, digests: Sequence[str], ids: Mapping[str, int]
    ) -> dict[str, Label]:
        """A file may come several times. A label that it contradicts is not taken."""
        everything = bits_of(lesson.class_names, ids) if lesson.multi_label else 0

        @cache
        def marks_of(positive: tuple[str, ...], unknown: tuple[str, ...]) -> Marks:
            return Marks(bits_of(positive, ids), everything & ~bits_of(unknown, ids))

        said, disputed, rows = dict[str, Label](), dict[str, int](), dict[str, int]()
        for row, (digest, entry) in enumerate(zip(digests, lesson.entries, strict=True)):
            label = Label(marks_of(entry.positive, entry.unknown), entry.group, SPLITS[entry.split])
            if first := said.get(digest):
                one, other = first.marks, label.marks
                both = one.known & other.known if lesson.multi_label else -1
                if classes := (one.positive ^ other.positive) & both:
                    disputed[digest], rows[digest] = disputed.get(digest, 0) | classes, row
                group, split = max(first.group, label.group), max(first.split, label.split)
                label = Label(one.overruled(other), group, split)
            said[digest] = label
        for digest, classes in disputed.items():
            label = said.pop(digest)
            if lesson.multi_label:
                said[digest] = label._replace(marks=label.marks.only(~classes))
        if disputed:
            names = [name_of(lesson.sources[row]) for row in rows.values()]
            self.edit.remarks.append(
                f"{WARNING}labels that contradict each other are not taken, of "
                f"{counted(len(names), 'image')} that came twice: {some(names, 5)}."
            )
        return said

    def finish(self) -> None:
        edit, before = self.edit, self.before
        changed = {d: label for d, label in self.labels.items() if label != before.get(d)}
        edit.ledger.set_labels(edit.version.number, changed)
        kinds = Counter(kind_of(before.get(digest), label) for digest, label in changed.items())
        edit.changes += [kind.format(counted(kinds[kind], "image")) for kind in sorted(kinds)]
        if self.kept:
            edit.remarks.append(
                f"Kept the later labels of {counted(len(self.kept), 'image')}, which are listed "
                "here as before. --overrule takes these labels instead."
            )
        if self.unmentioned:
            names = names_in(self.unmentioned, edit.ledger.class_ids())
            edit.remarks.append(f"Kept, as these labels never name the class: {some(names)}.")


def kind_of(old: Label | None, new: Label) -> str:
    if not old:
        return "added {}"
    if old.marks == new.marks:
        return "moved {} to another group or split"
    is_extended = not old.marks.is_single and new.marks.only(old.marks.known) == old.marks
    return "extended the labels of {}" if is_extended else "corrected {}"


def renaming(
    aliases: Mapping[str, str], lesson: Lesson, ids: Mapping[str, int]
) -> Callable[[Marks], Marks]:
    steps, present = [], {*lesson.class_names}
    for old, new in aliases.items():
        steps.append((1 << ids[old], 1 << ids[new], new in present))
        present.add(new)

    @cache
    def rename(marks: Marks) -> Marks:
        for old_bit, new_bit, joins in steps:
            marks = marks.renamed(old_bit, new_bit, joins=joins)
        return marks

    return rename


def patient_in(place: Place) -> str:
    source = place[0][place[1]]
    return patient_of(source) if isinstance(source, Path | bytes) else ""

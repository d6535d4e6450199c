"""A model's answers for labelled images, none of which comes from a fit that has seen the image."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from rcl.classifier.marks import names_in
from rcl.data.images.cache_files import is_unchanged
from rcl.data.stream import Origin
from rcl.discriminant.moments import IMAGES_AT_A_TIME
from rcl.prediction.predictor import Predictor

Names = tuple[str, ...]


class Case(NamedTuple):
    key: str  # the file's digest or, in a built-in data set, the image's id
    file: Path | None
    group: str
    unit: str  # which its group and its copies share
    positive: Names
    known: Names | None  # None: single-label


class Answer(NamedTuple):
    chosen: Names
    blind: Names = ()  # the classes that the model knows from this image's unit alone


class Rival:
    """A model file, which has no images of its own."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.stored = predictor, dict[str, Answer | None]()

    def cases(self) -> list[Case]:
        return []

    def answers(self, cases: Sequence[Case]) -> list[Answer | None]:
        """None where it has trained on the image, its copy or its group, or cannot read it."""
        fresh = {
            case.file: case
            for case in cases
            if case.key not in self.stored
            and case.file
            and is_unchanged(str(case.file), None, case.key)
        }
        splits = self.predictor.splits_of([*fresh], [case.group for case in fresh.values()])[1]
        unseen = [file for file, split in zip(fresh, splits, strict=True) if split != "train"]
        answers = self.predictor.predict_files(unseen, lambda file, cause: None)
        self.stored |= {fresh[answer.path].key: Answer(answer.classes) for answer in answers}
        return [self.stored.get(case.key) for case in cases]

    def _named(self, table: Tensor) -> list[Names]:
        names: list[list[str]] = [[] for _ in range(len(table))]
        for row, index in table.nonzero().tolist():
            names[row].append(self.predictor.class_names[index])
        return [*map(tuple, names)]


class RunRival(Rival):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor)
        scored, (root, rows) = predictor.scored(), predictor.folder.read_origins()
        origins = {number: Origin(*rest) for number, *rest in rows}
        dataset = predictor.folder.read_result()["config"]["dataset"].get("name")
        tables = (predictor.decide(scored["logits"])[1], scored["truth"], scored["known"])
        self._cases = []
        for number, chosen, positive, known in zip(
            scored["ids"].tolist(), *map(self._named, tables), strict=True
        ):
            key, file, group = f"{dataset}#{number}{positive}", None, ""
            if origin := origins.get(number):
                key, file, group = origin.digest or key, root / origin.file, origin.group
            own = known if predictor.multi_label else None
            self._cases.append(Case(key, file, group, group or key, positive, own))
            self.stored[key] = Answer(chosen)

    def cases(self) -> list[Case]:
        return self._cases


class KeptRival(Rival):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor)
        assert predictor.kept
        self.kept = kept = predictor.kept
        contents, fitting, self.files = kept.refitted()
        self.roster = roster = contents.roster
        with kept.reading() as ledger:
            tested = kept.fitted.stored_logits(
                ledger, kept.version.embedder, roster.ids(roster.tested)
            )
        by_row: dict[int, Answer] = {}
        for rows, logits in ((roster.trained, fitting.logits), (roster.tested, tested)):
            by_row |= dict(zip(rows, self._decided(logits), strict=True))
        pairs = zip(roster.digests, roster.stand_ins, strict=True)
        self.stored = {digest: by_row.get(row) for digest, row in pairs}

    def cases(self) -> list[Case]:
        roster, paths = self.roster, {digest: path for path, digest, _ in self.files.rows}
        named = cache(lambda bits: tuple(names_in(bits, roster.class_ids)))
        cases = []
        for row in (*roster.trained, *roster.tested):
            digest, (marks, group, _) = roster.digests[row], roster.labels[row]
            file = Path(paths[digest]) if digest in paths else None
            known = named(marks.known) if roster.multi_label else None
            cases.append(
                Case(digest, file, group, str(roster.units[row]), named(marks.positive), known)
            )
        return cases

    def answers(self, cases: Sequence[Case]) -> list[Answer | None]:
        """The ledger has the features of what later versions added, whose files may be gone."""
        roster, version = self.roster, self.kept.version
        groups = {roster.labels[row].group for row in roster.trained} - {""}
        copies = {roster.pictures[row] for row in roster.trained}
        with self.kept.reading() as ledger:
            embeddings = ledger.embeddings(version.embedder)
            later = {c.key: c for c in cases if c.key in embeddings and c.key not in self.stored}
            self.stored |= dict.fromkeys(later)
            keys = [
                key
                for key, case in later.items()
                if case.group not in groups
                and not {embeddings[key].copies, embeddings[key].likeness} & copies
            ]
            ids = [embeddings[key].id for key in keys]
            logits = self.kept.fitted.stored_logits(ledger, version.embedder, ids)
        self.stored |= dict(zip(keys, self._decided(logits), strict=True))
        return super().answers(cases)

    def _decided(self, table: Tensor) -> list[Answer]:
        return [
            answer
            for logits in table.split(IMAGES_AT_A_TIME)
            for answer in map(
                Answer, self._named(self.kept.fitted.decide(logits)[1]), self._named(logits.isnan())
            )
        ]


def rival_of(predictor: Predictor) -> Rival:
    if predictor.kept:
        return KeptRival(predictor)
    return RunRival(predictor) if predictor.is_run else Rival(predictor)

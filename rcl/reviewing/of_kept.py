"""Review a kept model from its ledger. Its test images are only scored, and never listed."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from rcl.classifier.recognising import Looks, linked_copies
from rcl.classifier.scores import judged_cells
from rcl.data.images.mapped import Images
from rcl.data.images.sketches import MOST_COPIES, Sketches
from rcl.prediction.predictor import Predictor, use_cache
from rcl.reviewing.findings import Picture
from rcl.reviewing.mistakes import Scored, by_class, mistakes_in
from rcl.reviewing.reviewer import Labelled, Reviewer
from rcl.reviewing.suspects import suspects_in


class KeptReviewer(Reviewer):
    def __init__(
        self,
        predictor: Predictor,
        *,
        cache_root: str | Path | None = None,
        tell: Callable[[str], None] = lambda _: None,
    ) -> None:
        super().__init__(predictor, tell)
        assert predictor.kept
        use_cache(predictor, cache_root)
        self.kept, self.review.model = predictor.kept, str(predictor.kept.folder)
        contents, self.fitting, self.files = self.kept.refitted()
        self.roster, self.sample = contents.roster, contents.trained

    def picture(self, row: int) -> Picture:
        """Another picture may have come to its path."""
        digest = self.roster.digests[self.roster.trained[row]]
        in_place = self.files.in_place(digest)
        path = in_place or self.files.path(digest)
        if not in_place and (not path or Path(path).exists()):
            path = f"{path or '(in memory)'}#{digest}"
        self.rows[path] = row
        return Picture(path, Path(in_place) if in_place else None)

    def find_mistakes(self) -> None:
        review, sample, logits = self.review, self.sample, self.fitting.logits
        known = judged_cells(sample.labels, logits)
        scores, chosen = self.fitting.fitted.decide(logits)
        scored = Scored(scores, chosen, sample.labels.positive & known, known)
        review.scored_images = self.fitting.fitted.held_out.images
        review.mistakes = mistakes_in(
            scored, review.class_names, self.picture, multi_label=review.multi_label
        )
        review.classes = by_class(scored, review.class_names, review.mistakes)

    def find_suspects(self) -> None:
        sample, logits = self.sample, self.fitting.logits - self.fitting.shifts
        self.review.judged_images = len(logits)
        self.review.suspects = suspects_in(
            logits, sample.labels, self.review.class_names, self.picture
        )
        if len(logits):
            self.labelled = Labelled(sample, self.picture, self.fitting.novelty)

    def features(self, images: Images) -> Tensor:
        return torch.cat([self.predictor.analyse(part)[1] for part in images.split(256)])

    def class_sizes(self) -> Tensor:
        return torch.tensor(self.kept.fitted.sizes)

    def new_rows(
        self, files: Sequence[Path], likenesses: list[bytes], sketches: Sketches
    ) -> list[int]:
        known = dict(zip(self.roster.digests, self.roster.embeddings, strict=True))
        sets = linked_copies(Looks(files, likenesses, sketches), known, self.files, self.kept.form)
        met, rows = {each.likeness for each in known.values()}, []
        for row, likeness in enumerate(likenesses):
            is_first = True
            if sets.subset_size(row) <= MOST_COPIES:  # more are a scene
                is_first = all(
                    isinstance(other, int) and other >= row for other in sets.subset(row)
                )
            if is_first and likeness not in met:
                rows.append(row)
                met.add(likeness)
        return rows

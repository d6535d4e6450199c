"""A kept model as a scikit-learn estimator."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import starmap
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from rcl.base.errors import UserError
from rcl.classifier.adding import add_graph
from rcl.classifier.arrays import lesson_of, names_of, with_type
from rcl.classifier.embedder import Embedder
from rcl.classifier.forgetting import forget
from rcl.classifier.learning import learn
from rcl.classifier.ledger import Ledger
from rcl.classifier.recipe import Choices
from rcl.classifier.versions import Machine, editing, opened_fit
from rcl.data.own.files import LeftOut
from rcl.data.sources import Sources, sources_in
from rcl.record.model_folder import named_version


class Classifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`X` has an image in each row: a path, bytes, a PIL image or an array.

    `y` has a class in each row. For several, it has a list of them, or a column for each class in
    which -1 and NaN are unknown. `groups` says which images show one patient or the like.
    """

    _embedder_id: int

    def __init__(
        self,
        backbone: str = "dinov2",
        image_size: int = 224,
        *,
        weights: str | Path | None = None,
        precision: str = "fp32",
        device: str = "auto",
        cache_root: str | Path | None = None,
    ) -> None:
        self.backbone, self.image_size, self.weights = backbone, image_size, weights
        self.precision, self.device, self.cache_root = precision, device, cache_root

    def fit(self, X: Any, y: Any, groups: Any = None, *, source: str = "python") -> Self:
        return self._learn(Ledger.in_memory(), X, y, groups, source)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, groups: Any = None, *, source: str = "python"
    ) -> Self:
        """Add images, and correct the labels of known ones. `classes` need not be known ahead."""
        ledger = self._latest() if hasattr(self, "_ledger") else Ledger.in_memory()
        return self._learn(ledger, X, y, groups, source)

    def name_classes(self, names: Any = (), descriptions: Mapping[Any, str] | None = None) -> Self:
        """Add classes that need no image, or describe some. It needs a backbone such as siglip."""
        ledger = self._latest() if hasattr(self, "_ledger") else Ledger.in_memory()
        texts = descriptions or {}
        described = dict(zip(names_of([*texts]), texts.values(), strict=True))
        with editing(ledger, self._machine()) as edit:
            learn(
                edit,
                [],
                ledger.files(),
                self._choices(),
                names=names_of(names),
                descriptions=described,
            )
        return self._adopt(ledger, None, edit.lines)

    def forget(
        self, X: Any = None, *, classes: Any = (), groups: Any = (), sources: Any = ()
    ) -> Self:
        images = [] if X is None else list(sources_in([X], LeftOut()))
        with editing(self._latest(), self._machine()) as edit:
            forget(
                edit,
                images,
                classes=names_of(classes),
                groups=names_of(groups),
                sources=names_of(sources),
            )
        return self._adopt(edit.ledger, None, edit.lines)

    def transform(self, X: Any) -> NDArray[np.float32]:
        """The features, through the cache, so that a search over later steps embeds once."""
        parts = [features for features, _ in self._descriptions(X, stores=True, patches=False)]
        return torch.cat([self._fitted.weight[:0], *parts]).numpy()

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        return self._in_columns(self._decided(X)[0]).numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        """A class for each image or, from a multi-label model, 0 or 1 for each of `classes_`.

        Of several classes that reach their thresholds, it gives the one that does so by most.
        """
        scores, chosen = self._decided(X)
        if self._fitted.multi_label:
            return self._in_columns(chosen).long().numpy()
        thresholds = self._fitted.thresholds.where(self._fitted.has_threshold, 1)
        ranks = (scores / thresholds.clamp_min(1e-30)).where(chosen | ~chosen.any(1, True), -1)
        return self.classes_[self._in_columns(ranks).argmax(1).numpy()]

    def save(self, path: str | Path, *, replace: bool = False) -> None:
        """Write a folder as `rcl learn` does. One with other versions is kept unless `replace`."""
        own, folder = self._latest(), Path(path).expanduser()
        with own.writing(print):
            add_graph(own, self._embedder_id, self._machine())
        with Ledger.opened(folder, may_be_new=True) as stored, stored.failures_told():
            stored.execute("PRAGMA locking_mode=EXCLUSIVE")  # from the look until after the copy
            with stored.connection:
                stored.execute("BEGIN IMMEDIATE")
                last = None if stored.is_empty() else stored.version().id
            if last and not replace and last not in {version.id for version in own.versions()}:
                raise UserError(
                    f"{folder} has versions that this classifier lacks. "
                    "Give another folder, or replace=True."
                )
            own.connection.backup(stored.connection)

    @classmethod
    def load(cls, path: str | Path, **settings: Any) -> Self:
        """`path` may name a version, as in MODEL@3. `settings` are `device` and `cache_root`."""
        folder, number = named_version(path)
        with Ledger.opened(folder) as stored, stored.reading():
            ledger = Ledger.in_memory(stored.connection)
            recipe = stored.embedders()[stored.version(number).embedder]["recipe"]
        weights = recipe["weights"] and recipe["weights"]["file"]
        settings |= {"weights": weights, "precision": recipe["precision"]}
        loaded = cls(recipe["name"], recipe["image_size"], **settings)
        return loaded._adopt(ledger, number, [])

    def _learn(self, ledger: Ledger, X: Any, y: Any, groups: Any, source: str) -> Self:
        with editing(ledger, self._machine()) as edit:
            lesson = lesson_of(ledger, Sources(X), y, groups, source)
            learn(edit, [lesson], ledger.files(), self._choices(), overrule=True)
        return self._adopt(ledger, None, edit.lines)

    def _adopt(self, ledger: Ledger, number: int | None, lines: Sequence[str]) -> Self:
        version = ledger.version(number)
        if ledger is not getattr(self, "_ledger", None) or version.embedder != self._embedder_id:
            self._embedder: Embedder | None = None
        self._ledger, self._embedder_id, self.version_ = ledger, version.embedder, version.number
        self.report_ = "\n".join(lines)
        if version.classes:
            self._fitted = opened_fit(ledger, version)[0]
            self.classes_, self._columns = with_type(ledger, self._fitted.class_names)
            self.estimate_ = self._fitted.held_out.balanced_accuracy(multi_label=ledger.multi_label)
        elif hasattr(self, "classes_"):
            del self.classes_
        return self

    def _latest(self) -> Ledger:
        check_is_fitted(self, "version_")
        if self.version_ != self._ledger.version().number:
            raise UserError("An earlier version cannot change. Load the model without its @.")
        return self._ledger

    def _choices(self) -> Choices:
        keys = ("backbone", "weights", "image_size", "precision")
        return Choices(**{key: getattr(self, key) for key in keys})

    def _machine(self) -> Machine:
        return Machine(device=self.device, cache_root=self.cache_root)

    def _descriptions(self, X: Any, **wanted: bool) -> Iterator[tuple[Tensor, Tensor]]:
        check_is_fitted(self, "classes_")
        embedder = self._embedder or Embedder.stored(
            self._ledger, self._embedder_id, self._machine()
        )
        self._embedder = embedder
        return embedder.descriptions(Sources(X), **wanted)

    def _decided(self, X: Any) -> tuple[Tensor, Tensor]:
        check_is_fitted(self, "classes_")
        fitted = self._fitted
        parts = self._descriptions(X, stores=False, patches=bool(fitted.patch_scales.any()))
        nothing = torch.zeros(0, len(fitted.bias))
        return fitted.decide(torch.cat([nothing, *starmap(fitted.logits, parts)]))

    def _in_columns(self, table: Tensor) -> Tensor:
        """A class that no image has shown gets zeros."""
        return torch.cat([table, table.new_zeros(len(table), 1)], dim=1)[:, self._columns]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_ledger" in state:
            state |= {"_ledger": self._ledger.connection.serialize(), "_embedder": None}
            state.pop("_fitted", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        content = state.pop("_ledger", None)
        super().__setstate__(state)
        if content:
            with closing(sqlite3.connect(":memory:")) as connection:  # which could not grow
                connection.deserialize(content)
                ledger = Ledger.in_memory(connection)
            with ledger.reading():
                self._adopt(ledger, self.version_, self.report_.splitlines())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.input_tags.string = True
        return tags

"""A finished run that new data continues. Its files are only read, and only as data."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.state import moved
from rcl.base.tensor_files import load_tensors
from rcl.data.images.form import Form
from rcl.data.known_pictures import KnownPictures
from rcl.data.labels import OBSERVED, UNKNOWN
from rcl.data.location import find_cache_root
from rcl.data.own.listing import Earlier
from rcl.data.stream import Past, Stream, Task
from rcl.models.backbones import BackboneSpec
from rcl.models.modes import restore_modes
from rcl.models.network import Network
from rcl.models.saved import read_model
from rcl.record.folder import RunFolder
from rcl.record.migrations import STATE_FORMAT, migrate_state
from rcl.training.earlier_run.images import with_earlier_images
from rcl.training.earlier_run.repeats import correct_exemplars
from rcl.training.learner import Learner


@dataclass(frozen=True)
class EarlierRun:
    folder: RunFolder
    result: dict[str, Any]
    model: dict[str, Any]
    cache_root: Path

    @classmethod
    def open(cls, path: str | Path, cache_root: str | Path | None = None) -> "EarlierRun":
        folder = RunFolder(Path(path).expanduser().absolute())
        result = folder.read_earlier_result()
        return cls(folder, result, read_model(folder.model), find_cache_root(cache_root))

    @cached_property
    def pictures(self) -> KnownPictures:
        return KnownPictures.of_run(self.folder, Form.of(self.model))

    @property
    def facts(self) -> Earlier:
        """For the reader of the new data."""
        form = self.pictures.form
        return Earlier(
            class_names=tuple(self.model["class_names"]),
            multi_label=self.model["multi_label"],
            image_size=form.side,
            channels=form.channels,
            fit=form.fit,
            decoding=form.decoding,
            splits=self.pictures.splits(),
            tasks=len(self.result["stream"]["tasks"]),
            pictures=self.pictures,
        )

    def backbone(self, wanted: BackboneSpec) -> BackboneSpec:
        """The earlier one, with no download, as its weights are in the model."""
        saved, asked = self.model["backbone"], wanted.describe()
        if saved.get("architecture") == "transformers":  # model.pt keeps no folder's path
            saved = saved | {"model": self.result["config"]["backbone"]["model"]}
        keys = ["_target_", *(saved if "_target_" in saved else ("architecture", "model", "width"))]
        keys += ["input_size"] if wanted.input_size else []
        for key in keys:
            if saved.get(key) != asked.get(key) and key != "frozen":
                raise UserError(
                    f"{self.folder.path} has backbone.{key}={saved.get(key)}, and this run has "
                    f"{asked.get(key)}. A continued run keeps its backbone: give the earlier one."
                )
        kept = {key: saved.get(key) for key in ("input_size", "blueprint")}
        return replace(wanted, pretrained=False, weights=None, **kept)

    def followed_by(self, stream: Stream) -> Stream:
        """The earlier tasks, without their training images, and then the stream's own."""
        names, done = tuple(self.model["class_names"]), self.folder.read_manifest()["tasks"]
        if stream.class_names[: len(names)] != names:
            raise UserError(f"The new data's classes must start with those of {self.folder.path}.")
        nothing = torch.zeros(0, dtype=torch.int64)
        tasks = [Task(tuple(map(names.index, t["classes"])), nothing, t["domain"]) for t in done]
        added = [0] * (len(stream.class_names) - len(names))
        continued = replace(
            stream,
            tasks=(*tasks, *stream.tasks),
            mean=tuple(self.model["preprocessing"]["mean"]),
            std=tuple(self.model["preprocessing"]["std"]),
            scored={task.domain: stream.train[nothing] for task in tasks} | stream.scored,
            past=Past(
                sizes=tuple(task["train"] for task in done),
                positives=tuple(task["positives"] + added for task in done),
                weights_sha256=self.result["weights_sha256"],
            ),
        ).with_provenance(sources=(*stream.provenance.sources, self.folder.result))
        return with_earlier_images(continued, self.folder, self.pictures, self.cache_root)

    def hand_over(self, learner: Learner) -> None:
        """Load weights, thresholds, buffer and the method's state, grown to the new classes."""
        state = load_tensors(self.folder.state, STATE_FORMAT)
        state = moved(migrate_state(state, self.folder.read_manifest()), learner.hardware.device)
        if (stored := len(state["buffer"]["ids"])) > learner.buffer.capacity:
            raise UserError(
                f"{self.folder.path} has {stored} images in its buffer, and this run has room for "
                f"{learner.buffer.capacity}. Use buffer.size={stored} or more."
            )
        parts: list[tuple[Any, Any]] = [
            (learner.net, self.model["weights"]),
            (learner.strategy, state["strategy"]),
            (learner.policy, state["policy"]),
        ]
        try:
            learner.net.match_additions(self.model["weights"])
            for name, part in vars(learner.strategy).items():
                if isinstance(part, Network) and name in state["strategy"]:  # such as a teacher
                    part.match_additions(state["strategy"][name])
            for part, saved in parts:
                part.load_state_dict(grown(saved, part.state_dict()))
            learner.buffer.load_state_dict(grown_buffer(state["buffer"], learner))
        except (KeyError, RuntimeError) as error:
            raise UserError(
                f"The state in {self.folder.path} does not fit this strategy's or buffer's "
                "settings. Use those in its config.yaml."
            ) from error
        correct_exemplars(learner.buffer, learner.stream)
        was_frozen, is_frozen = (
            self.model["backbone"].get("frozen"),
            learner.net.backbone_spec.frozen,
        )
        if self.model["modes"] and bool(was_frozen) == is_frozen:
            restore_modes(learner.net, self.model["modes"])


def grown(saved: Any, fresh: Any) -> Any:
    """`fresh`, with what was saved in the leading corner of each of its tensors."""
    if isinstance(fresh, dict):
        return {key: grown(saved[key], fresh[key]) for key in fresh} | {
            key: part for key, part in saved.items() if key not in fresh
        }
    if not isinstance(fresh, Tensor):
        return saved
    tensor = fresh.clone()
    tensor[tuple(slice(size) for size in saved.shape)] = saved
    return tensor


def grown_buffer(columns: dict[str, Tensor], learner: Learner) -> dict[str, Tensor]:
    """One class rules out the new ones, whereas a multi-label image hides them."""
    multi_label, classes = learner.stream.multi_label, len(learner.stream.class_names)
    fills: dict[str, Any] = {"values": 0, "states": UNKNOWN if multi_label else OBSERVED}
    if "logits" in columns:
        fills["logits"] = 0 if multi_label else columns["logits"].amin(1, keepdim=True)
    wider = {
        name: grown(columns[name], columns[name].new_zeros(len(columns[name]), classes) + fill)
        for name, fill in fills.items()
    }
    ids = columns["ids"]  # below 0, so that none is taken for an image of the new data
    return columns | wider | {"ids": torch.where(ids < 0, ids, -1 - ids)}

"""What a user does with image files: timm models, mapped images, continuing and predicting."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from benchmarks.gpu.strategies import same_with_graph
from rcl.config.build import build_experiment
from rcl.config.loading import load_config
from rcl.conformance.trial import final_state, require
from rcl.data.images import mapped
from rcl.prediction.predictor import Predictor
from rcl.record.folder import RunFolder
from rcl.training.device import held_out
from rcl.training.experiment import Experiment

SIDE, IMAGES_PER_CLASS = 32, 20
TIMM_MODELS = ("resnet18", "densenet121", "vit_tiny_patch16_224")
CONVNET = ("backbone=convnet", "backbone.width=8")
STEPS = ("epochs=2", "batch_size=4", "buffer.size=8")


@contextmanager
def image_folders() -> Iterator[Path]:
    """`first` has four classes and `later` one. Each class is a pattern under noise."""
    with TemporaryDirectory() as root:
        for number, name in enumerate(["first/a", "first/b", "first/c", "first/d", "later/e"]):
            Path(root, name).mkdir(parents=True)
            random = np.random.default_rng(number)
            pattern = random.integers(200, size=(2, 2, 3)).repeat(SIDE // 2, 0).repeat(SIDE // 2, 1)
            for index in range(IMAGES_PER_CLASS):
                pixels = (pattern + random.integers(56, size=pattern.shape)).astype(np.uint8)
                Image.fromarray(pixels).save(Path(root, name, f"{index}.png"))
        yield Path(root)


def on_folder(folder: Path, device: str, *overrides: str) -> Experiment:
    places = [f"dataset.path={folder}", f"cache_root={folder.parent / 'cache'}"]
    return build_experiment(load_config("dataset=folder", *places, f"device={device}", *overrides))


def two_tasks(root: Path, device: str, *overrides: str) -> Experiment:
    shared = (f"dataset.image_size={SIDE}", "dataset.tasks=2", "deterministic=true")
    return on_folder(root / "first", device, *shared, *overrides)


@contextmanager
def nothing_fits() -> Iterator[None]:
    """Every image then stays mapped, as those of a large data set do."""
    with (
        patch.multiple(mapped, MOST_LOADED_BYTES=0, LOADED_SHARE_OF_GPU=0),
        patch.object(held_out, "KEPT_SHARE_OF_GPU", 0),
    ):
        yield


def timm_model_trains(model: str, device: str) -> dict[str, Any]:
    """With random weights, so that nothing is downloaded."""
    backbone = ("backbone=timm", f"backbone.model={model}", "backbone.pretrained=false")
    steps = ("epochs=1", "batch_size=4", "buffer.size=8", "graph=true")
    with image_folders() as root:
        return same_with_graph(two_tasks(root, device, "strategy=rclp", *backbone, *steps))


def mapped_equals_loaded(strategy: str, device: str) -> dict[str, Any]:
    with image_folders() as root:
        experiment = two_tasks(root, device, f"strategy={strategy}", *CONVNET, *STEPS, "graph=true")
        experiment.settings.checkpoint_seconds = 0
        loaded = final_state(experiment)
        with nothing_fits():
            require(final_state(experiment, [9]) == loaded, "The mapped, resumed run differs.")
            return same_with_graph(experiment)


def frozen_method_agrees_with_cpu(strategy: str, device: str) -> dict[str, Any]:
    logits = []
    with image_folders() as root:
        for number, place in enumerate([device, "cpu"]):
            experiment = two_tasks(root, place, f"strategy={strategy}", *CONVNET, "precision=fp32")
            experiment.run(root / str(number), watchers=[])
            logits.append(np.load(RunFolder(root / str(number)).predictions)["logits"])
    return {"largest_difference": close(*logits, within=0.01)}


def cache_leaves_the_result_alone(strategy: str, device: str) -> dict[str, Any]:
    results = []
    with image_folders() as root:
        for number, is_used in enumerate([True, True, False]):
            settings = (f"strategy={strategy}", *CONVNET, f"cache_features={is_used}")
            experiment = two_tasks(root, device, *settings, *steps_for(strategy))
            results.append(experiment.run(root / str(number), watchers=[]))
    cold, warm, _ = (result["cost"]["embedded_images"] for result in results)
    require(cold and not warm, f"A first run embedded {cold} images, and a second {warm}.")
    require(len({result["weights_sha256"] for result in results}) == 1, "The models differ.")
    return {"embedded_images": cold}


def steps_for(strategy: str) -> tuple[str, ...]:
    return () if strategy in ("bda", "ranpac") else STEPS


def continues_and_predicts(strategy: str, precision: str, device: str) -> dict[str, Any]:
    """The continued model answers for files as it scored them, and in fp32 as the CPU does."""
    with image_folders() as root:
        settings = (f"strategy={strategy}", f"precision={precision}", *CONVNET)
        first = two_tasks(root, device, *settings, *steps_for(strategy))
        first.run(root / "run", watchers=[])
        continued = on_folder(root / "later", device, f"continue_from={root / 'run'}", settings[1])
        folder = RunFolder(root / "continued")
        continued.run(folder.path, watchers=[])

        scored, stream = np.load(folder.predictions), continued.stream
        files = [
            stream.provenance.root / stream.provenance.origins[index].file
            for index in scored["ids"]
        ]

        def answers(place: str) -> Any:
            predictor = Predictor(folder.path, device=place, precision=precision)
            return np.array([answer.logits for answer in predictor.predict_files(files)])

        within = 0.001 if precision == "fp32" else 0.1
        found = {"from_the_run": close(answers(device), scored["logits"], within=within)}
        if precision == "fp32":
            found["from_the_cpu"] = close(answers(device), answers("cpu"), within=within)
    return found


def close(actual: Any, expected: Any, *, within: float) -> float:
    torch.testing.assert_close(actual, expected, atol=within, rtol=0, check_dtype=False)
    return float(np.abs(actual - expected).max())

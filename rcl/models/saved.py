"""The saved model: plain data, from which the network is rebuilt without any strategy's code."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from rcl.base.config_dirs import ConfigDirs
from rcl.base.errors import UserError
from rcl.base.parts import path_of
from rcl.base.tensor_files import load_tensors, save_tensors
from rcl.models.adapters import Adapter, LoRA
from rcl.models.addition import Addition, described_additions
from rcl.models.addition.class_graph import ClassGraph
from rcl.models.addition.frozen_twin import FrozenTwin
from rcl.models.addition.rotations import FourTurns, MeanOfTurns
from rcl.models.addition.signed_features import SignedFeatures
from rcl.models.addition.views import FourViews
from rcl.models.backbones import BackboneSpec
from rcl.models.calibration import Calibration
from rcl.models.growth import BiasCorrection, ClassScales, ExtraBackbone
from rcl.models.heads import HeadSpec
from rcl.models.modes import modes_of
from rcl.models.network import Network
from rcl.models.prompts import Prefixes, Prompts
from rcl.models.prompts.pools import ComponentPool, ExpertPool, TokenPool
from rcl.models.trusted import TrustedCode

# 2 added timm backbones, projected heads and the fit. 3 added custom parts, additions, modes and
# the refusal. 4 added hub models, more heads and additions, and what rcl calibrate writes.
# The earlier formats read as they are.
MODEL_FORMAT = 4
BUILT_IN_ADDITIONS = (
    *(LoRA, Adapter, Prompts, Prefixes, TokenPool, ExpertPool, ComponentPool),
    *(ExtraBackbone, FrozenTwin, SignedFeatures, ClassGraph, ClassScales, BiasCorrection),
    *(FourViews, FourTurns, MeanOfTurns),
)


def model_record(
    net: Network,
    image_shape: tuple[int, ...],
    *,
    needs_task: bool,
    fit: str = "stretch",
    decoding: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    return {
        "needs_task": needs_task,
        "refusal": None,  # or why this is not the model that was scored
        "backbone": net.backbone_spec.describe(),
        "head": net.head_spec.describe(),
        "class_names": list(net.class_names),
        "multi_label": net.multi_label,
        "preprocessing": {
            "image_shape": list(image_shape),
            "fit": fit,
            "decoding": dict(decoding or {}),
            "mean": net.mean.tolist(),
            "std": net.std.tolist(),
        },
        "modes": modes_of(net),
        "weights": net.state_dict(),
    }


def save_model(
    net: Network,
    image_shape: tuple[int, ...],
    path: Path,
    *,
    needs_task: bool,
    fit: str = "stretch",
) -> None:
    save_tensors(model_record(net, image_shape, needs_task=needs_task, fit=fit), path, MODEL_FORMAT)


def load_model(
    path: str | Path, *, config_dir: ConfigDirs = None, parts: Iterable[Callable[..., Any]] = ()
) -> Network:
    """The network in a run's model.pt, on the CPU and in eval mode.

    Custom parts must be named by the files under `config_dir`, or be among `parts`.
    """
    model = load_tensors(Path(path).expanduser(), MODEL_FORMAT)
    if model.get("refusal"):
        warnings.warn(f"{path}: {model['refusal']}", stacklevel=2)
    require_no_task(model, path)
    return network_from(model, TrustedCode(config_dir, parts))


def require_no_task(model: Mapping[str, Any], path: str | Path) -> None:
    if model["needs_task"]:
        raise UserError(
            f"{path} cannot predict alone, as its strategy must be told each image's task. "
            "The rest of its weights are in strategy.pt."
        )


def network_from(model: Mapping[str, Any], trusted: TrustedCode) -> Network:
    if "_target_" in model["backbone"]:
        backbone = BackboneSpec.custom(trusted.part(model["backbone"], "backbone"))
    else:
        unloaded = {"pretrained": None, "weights": None, "part": None}
        backbone = BackboneSpec(**model["backbone"] | unloaded)
        if backbone.is_on_hub and not backbone.blueprint:  # opening a model never asks the hub
            raise ValueError("its backbone has no blueprint")
    if "_target_" in model["head"]:
        head = HeadSpec.custom(trusted.part(model["head"], "head"))
    else:
        head = HeadSpec(**model["head"] | {"part": None})
    for kind, settings in described_additions(model["weights"]):
        if kind not in map(path_of, BUILT_IN_ADDITIONS):
            trusted.check_settings(settings, "addition")
        if kind not in Addition.kinds:
            trusted.module_class(kind, "addition")  # its import registers it
    net = Network(
        backbone,
        head,
        class_names=model["class_names"],
        multi_label=model["multi_label"],
        mean=model["preprocessing"]["mean"],
        std=model["preprocessing"]["std"],
        side=model["preprocessing"]["image_shape"][0],
    )
    net.load_state_dict(model["weights"])
    if calibration := model.get("calibration"):
        net.calibration = Calibration(len(net.class_names))
        net.calibration.load_state_dict(calibration)
    return net.eval()

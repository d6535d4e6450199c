"""The saved model: plain data, from which the network is rebuilt without any strategy's code."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import compress
from pathlib import Path
from typing import Any

from rcl.base.config_dirs import ConfigDirs
from rcl.base.errors import UserError
from rcl.base.settings import MAX_PASS_SIZE
from rcl.base.tensor_files import load_tensors
from rcl.data.images.form import Form
from rcl.data.stream import Stream
from rcl.models.adapters import Adapter, LoRA
from rcl.models.addition import Addition, described_additions
from rcl.models.backbones import BackboneSpec
from rcl.models.calibration import Calibration
from rcl.models.growth import BiasCorrection, ClassScales, ExtraBackbone
from rcl.models.heads import HeadSpec
from rcl.models.method_additions.centre_crop import CentreCrop
from rcl.models.method_additions.class_graph import ClassGraph
from rcl.models.method_additions.frozen_twin import FrozenTwin
from rcl.models.method_additions.rotations import FourRotations, MeanOfRotations
from rcl.models.method_additions.signed_features import SignedFeatures
from rcl.models.method_additions.views import FourViews
from rcl.models.modes import modes_of
from rcl.models.network import Network
from rcl.models.prompts import Prefixes, Prompts
from rcl.models.prompts.pools import ComponentPool, ExpertPool, TokenPool
from rcl.models.trusted import TrustedCode
from rcl.record.migrations import MODEL_FORMAT, migrate_model

BUILT_IN_ADDITIONS = (
    *(LoRA, Adapter, Prompts, Prefixes, TokenPool, ExpertPool, ComponentPool),
    *(ExtraBackbone, FrozenTwin, SignedFeatures, ClassGraph, ClassScales, BiasCorrection),
    *(FourViews, FourRotations, MeanOfRotations, CentreCrop),
)


def model_record(
    net: Network, stream: Stream, *, needs_task: bool, took_steps: bool
) -> dict[str, Any]:
    """All that predicting needs."""
    side, _, channels = stream.train.images.shape[1:]
    record = network_record(
        net, Form(side, channels, stream.provenance.fit, stream.provenance.decoding)
    )
    trained = list(compress(net.class_names, stream.class_mask(stream.tasks).tolist()))
    record["scored_with"] |= {"trained": trained, "took_steps": took_steps}
    return record | {"needs_task": needs_task}


def network_record(net: Network, form: Form) -> dict[str, Any]:
    """Of a network that has learned no class yet."""
    return {
        "needs_task": False,
        "refusal": None,  # or why this is not the model that was scored
        "backbone": net.backbone_spec.shareable(),
        "head": net.head_spec.describe(),
        "class_names": list(net.class_names),
        "multi_label": net.multi_label,
        "preprocessing": {
            "image_shape": [form.side, form.side, form.channels],
            "fit": form.fit,
            "decoding": form.decoding.saved(),
            "mean": net.mean.tolist(),
            "std": net.std.tolist(),
        },
        "scored_with": {
            "bf16": net.bf16,
            "int8": net.int8,
            "pass_size": min(net.pass_size, MAX_PASS_SIZE),
            "trained": [],
            "took_steps": False,
        },
        "modes": modes_of(net),
        "weights": net.state_dict(),
        "calibration": None,  # `rcl calibrate` writes these three
        "targets": None,
        "novelty": None,
    }


def read_model(file: Path) -> dict[str, Any]:
    return migrate_model(load_tensors(file, MODEL_FORMAT), file)


def load_model(
    path: str | Path, *, config_dir: ConfigDirs = None, parts: Iterable[Callable[..., Any]] = ()
) -> Network:
    """The network in a run's model.pt, on the CPU and in eval mode.

    Custom parts must be named by the files under `config_dir`, or be among `parts`.
    """
    model = read_model(Path(path).expanduser())
    if model["refusal"]:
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
        unloaded = {"pretrained": False, "weights": None, "part": None}
        backbone = BackboneSpec(**model["backbone"] | unloaded)
        if backbone.is_on_hub and not backbone.blueprint:  # opening a model never asks the hub
            raise ValueError("its backbone has no blueprint")
    if "_target_" in model["head"]:
        head = HeadSpec.custom(trusted.part(model["head"], "head"))
    else:
        head = HeadSpec(**model["head"] | {"part": None})
    for kind, settings in described_additions(model["weights"]):
        if Addition.kinds.get(kind) not in BUILT_IN_ADDITIONS:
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
    if calibration := model["calibration"]:
        net.calibration = Calibration(len(net.class_names))
        net.calibration.load_state_dict(calibration)
    return net.eval()

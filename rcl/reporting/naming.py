"""What methods, buffers and settings are called in a table."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from rcl.config.schema import LISTED_GROUPS, OPEN_GROUPS
from rcl.record.formatting import ALL_LABELS, LABELS, unit_of
from rcl.reporting.runs import Settings, fingerprint, setting_of
from rcl.reporting.shipped_files import shipped

# In the papers' order. Any other strategy goes by its own name, after these.
METHODS = {
    **{"joint": "Joint", "finetune": "Fine-tuning", "oewc": "oEWC", "si": "SI", "lwf": "LwF"},
    **{"pseudo_label": "Pseudo-label", "pnn": "PNN", "ncm": "NCM", "ranpac": "RanPAC", "er": "ER"},
    **{"gem": "GEM", "agem": "A-GEM", "agem_r": "A-GEM-R", "icarl": "iCaRL", "fdr": "FDR"},
    **{"gss": "GSS", "hal": "HAL", "der": "DER", "derpp": "DER++", "er_ace": "ER-ACE"},
    **{"cls_er": "CLS-ER", "lwf_replay": "LwF Replay", "lucir": "LUCIR", "podnet": "PODNet"},
    **{"lucir_lws": "LUCIR + LWS", "lucir_lws_muon": "LUCIR + LWS, with Muon"},
    "lucir_lws_turns": "LUCIR + LWS, turned",
    **{"podnet_lws": "PODNet + LWS", "bic": "BiC", "wa": "WA"},
    **{"der_expand": "DER (expanding)", "dgr": "DGR", "l2p": "L2P", "dualprompt": "DualPrompt"},
    **{"coda_prompt": "CODA-Prompt", "inflora": "InfLoRA", "slca": "SLCA", "fecam": "FeCAM"},
    **{"air": "AIR", "ranpac_adapter": "RanPAC, adapted", "prs": "PRS", "csc": "CSC"},
    **{"l3a": "L3A", "bda": "BDA"},
    "rclp_no_backward": "RCLP, no backward step",
    "rclp_no_forward": "RCLP, no forward step",
    "rclp_no_mask": "RCLP, no masked loss",
    "rclp_no_distill": "RCLP, no distillation",
    "rclp": "RCLP",
    "pbr_linear_random": "PBR, linear head, random order",
    "pbr_linear": "PBR, linear head",
    "pbr_random": "PBR, random order",
    "pbr_no_boundary": "PBR, no boundary constraint",
    "pbr_no_prototype": "PBR, no prototype constraint",
    "pbr_supplement_coin": "PBR, supplement's coin",
    "pbr_keep_best": "PBR, top ranks kept",
    "pbr": "PBR",
    "blp_no_propagation": "BLP, no propagation",
    "blp_no_imprint": "BLP, no imprinting",
    "blp_no_absence": "BLP, no weak absence",
    "blp_no_discriminant": "BLP, no discriminant",
    "blp_no_herding": "BLP, no herding",
    "blp": "BLP",
    "blp_many": "BLP, many classes",
    "blp_turns": "BLP, turned",
    "blp_pretrained": "BLP, pretrained",
}
DATA_SETS = {
    **{"cifar10_lt": "CIFAR-10-LT", "cifar100_lt": "CIFAR-100-LT", "cifar100": "CIFAR-100"},
    **{"tinyimagenet_lt": "Tiny ImageNet-LT", "digits_lt": "long-tailed digits"},
    **{"imagenet100": "ImageNet-100", "imagenet_r": "ImageNet-R", "cub200": "CUB-200"},
    **{"digits_mosaic": "digit mosaics", "cifar10_mosaic": "CIFAR-10 mosaics"},
    **{"chest_xray": "CheXpert and NIH ChestX-ray14", "nih": "NIH ChestX-ray14"},
    **{"voc": "PASCAL VOC", "coco": "MS-COCO"},
}
PAPER_TITLES = {
    **{"average_incremental": "Avg", "class_il": "Last", "average_map": "Avg mAP"},
    **{"map": "Last mAP", "many_shot": "Many", "medium_shot": "Medium", "few_shot": "Few"},
    **{"average_by_task": "Avg by task", "parameters": "Params (M)"},
}
Budget = float | str  # a buffer's size, or words such as "20 per class"
LONGEST_WHOLE_NUMBER = 10**15
PLACES = {name: place for place, name in enumerate(METHODS)}


def metric_title(metric: str, *, multi_label: bool) -> str:
    label, sign = ALL_LABELS[metric], unit_of(metric, multi_label=multi_label).sign
    return capitalised(label) + (f" ({sign})" if sign else "")


def capitalised(label: str) -> str:
    return label if label == "mAP" else label[0].upper() + label[1:]


def paper_title(metric: str) -> str:
    return capitalised(PAPER_TITLES.get(metric) or LABELS.get(metric, metric))


def buffer_name(size: Budget) -> str:
    if isinstance(size, str):
        return size
    return "none" if not size else f"{100 * size:g}%" if size < 1 else f"{size:.0f}"


def ratio_name(ratio: float | None) -> str:
    return "" if ratio is None else str(ratio)


def typed_key(key: str) -> str:
    return key.removesuffix(".name").removesuffix(".value")


def value_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(value_text, value))}]"
    if isinstance(value, int) and abs(value) > LONGEST_WHOLE_NUMBER:
        return str(float(value))
    return fingerprint(value) if value is None or isinstance(value, bool) else str(value)


def settings_text(settings: Settings, keys: Iterable[str]) -> str:
    return ", ".join(f"{typed_key(key)}={setting_text(settings, key)}" for key in keys)


def setting_text(settings: Settings, key: str) -> str:
    """A backbone goes by what ran, also where other settings made it another than its name says."""
    text = value_text(setting_of(settings, key))
    if key == "backbone.name":
        own = shipped(f"backbone/{text}")
        for defining in ("architecture", "model")[: 1 if text in ("timm", "transformers") else 2]:
            ran = settings.get(f"backbone.{defining}")
            if ran and own.get(defining, ran) != ran:
                return f"{ran} (recorded as {text})"
    return text


def varying_keys(alternatives: Sequence[Settings]) -> list[str]:
    """The keys that tell these apart, without those that a group's option already implies."""

    def varies(key: str, among: Iterable[Settings]) -> bool:
        return len({fingerprint(settings.get(key)) for settings in among}) > 1

    def tells_apart(key: str) -> bool:
        group = key.partition(".")[0]
        option = group if group in (*OPEN_GROUPS, *LISTED_GROUPS) else f"{group}.name"
        if key == option:
            return varies(key, alternatives)
        names = {fingerprint(settings.get(option)) for settings in alternatives}
        return any(
            varies(key, (s for s in alternatives if fingerprint(s.get(option)) == name))
            for name in names
        )

    return list(filter(tells_apart, dict.fromkeys(k for s in alternatives for k in s)))


def file_name(title: str) -> str:
    brief = re.sub(r" protocol|dataset\.|(?<==)[^=]*[/\\]", "", title)  # a path by its last part
    return re.sub(r"[^a-z0-9_]+", "-", brief.lower()).strip("-")[:80] or "runs"

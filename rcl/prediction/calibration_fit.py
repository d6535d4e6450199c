"""Fit probabilities, class shares and thresholds to a calibration set, in that order."""

import copy
from collections.abc import Mapping
from itertools import compress

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.base.wording import some
from rcl.data.own.account import aligned
from rcl.discriminant.novelty import Novelty, rarest_classes
from rcl.discriminant.temperature import platt_scaling, scale_and_shifts
from rcl.losses.classification import MASKED_LOGIT
from rcl.metrics.operating_points import Rate, Target
from rcl.models.calibration import Calibration
from rcl.prediction.calibration_set import CalibrationSet
from rcl.prediction.predictor import Predictor
from rcl.training.carried_thresholds import carried

ECE_BINS = 15


class CalibrationFit:
    """It replaces an earlier calibration, whose operating points last."""

    def __init__(self, predictor: Predictor, images: CalibrationSet) -> None:
        self.predictor, self.images, self.names = predictor, images, predictor.class_names
        self.logits, labels = images.held_out.logits, images.held_out.labels
        self.truth, self.known = labels.positive, labels.known
        self.positives, self.negatives = self.truth.sum(0), (self.known & ~self.truth).sum(0)
        self.earlier = copy.deepcopy(
            predictor.net.calibration or Calibration(len(self.names))
        ).cpu()
        self.map, self.remarks = copy.deepcopy(self.earlier), list[str]()
        self.before = predictor.decide(self.earlier(self.logits))
        stored = predictor.record["targets"] or {}
        self.targets = {self.names.index(name): Target(*own) for name, own in stored.items()}
        self.thresholds = predictor.net.thresholds.cpu().clone()
        can_win = predictor.trained & (self.logits.amin(0) > MASKED_LOGIT / 100)
        self.fitted = can_win & (self.positives > 0) & (self.negatives > 0)
        if not self.fitted.any() or (not predictor.multi_label and self.fitted.sum() < 2):
            raise UserError("The images show no class both present and absent. Add others.")
        if lacking := [*compress(self.names, can_win & ~self.fitted)]:
            self.remarks.append(
                f"Not calibrated, for lack of positives or negatives: {some(lacking)}."
            )

    def probabilities(self) -> Tensor:
        return self.predictor.decide(self.map(self.logits))[0]

    def fit_probabilities(self) -> None:
        scale, shift = self.map.scale, self.map.shift
        if self.predictor.multi_label:
            for index in self.fitted.nonzero().flatten().tolist():
                rows = self.known[:, index]
                scale[index], shift[index] = platt_scaling(
                    self.logits[rows, index], self.truth[rows, index]
                )
            return
        rows = self.truth[:, self.fitted].any(1)
        classes = self.truth[rows][:, self.fitted].long().argmax(1)
        scale[:], biases = temperature_and_biases(self.logits[rows][:, self.fitted], classes)
        shift[self.fitted] = biases
        self.map.is_unfitted.copy_(~self.fitted)

    def errors(self) -> str:
        errors = []
        for probabilities in (self.before[0], self.probabilities()):
            if self.predictor.multi_label:
                pair = probabilities[self.known], self.truth[self.known]
            else:
                best, classes = probabilities.max(1)
                pair = best, self.truth.gather(1, classes[:, None]).flatten()
            errors.append(calibration_error(*pair))
        return "The expected calibration error on them was {:.3f}, and is now {:.3f}.".format(
            *errors
        )

    def correct_shares(self, wanted: Mapping[int, float]) -> None:
        """By Bayes' rule. Other single-label classes keep their proportions."""
        present = self.positives / (self.positives + self.negatives).clamp_min(1)
        wanted = {index: share for index, share in wanted.items() if self.fitted[index]}
        rest = (1 - sum(wanted.values())) / max(1e-9, 1 - float(present[list(wanted)].sum()))
        for index, share in wanted.items():
            if self.predictor.multi_label:
                self.map.shift[index] += torch.tensor(share).logit() - present[index].logit()
            else:
                others = rest if len(wanted) < int(self.fitted.sum()) else 1
                self.map.shift[index] += (share / present[index] / others).log()

    def set_thresholds(self, asked: Mapping[int, Target]) -> None:
        """An earlier target is met anew where the images suffice, and else keeps its answers."""
        self._carry_thresholds()
        probabilities, wanted = self.probabilities(), self.targets | dict(asked)
        outcomes: dict[Target, list[str]] = {}
        for index, target in wanted.items():
            name, groups = self.names[index], self.images.held_out.groups
            rows = target.independent_rows(self.truth[:, index], self.known[:, index], groups)
            if index not in asked and len(rows) < target.images_needed:
                outcome = f"{name} (as it was)"
            elif not len(rows) or not self.predictor.trained[index]:
                outcome = target.outcome(name, 0)
            else:
                own = probabilities[:, index]
                self.thresholds[index] = target.threshold(own[rows], own[self.known[:, index]])
                self.map.has_threshold[index], self.targets[index] = True, target
                outcome = target.outcome(name, len(rows))
            outcomes.setdefault(target, []).append(outcome)
        self.remarks += [target.remark(names) for target, names in outcomes.items()]
        net = self.predictor.net
        net.calibration = copy.deepcopy(self.map).to(net.thresholds.device)
        net.thresholds.copy_(self.thresholds)

    def _carry_thresholds(self) -> None:
        if self.predictor.multi_label:
            raw = (self.thresholds.double().logit() - self.earlier.shift) / self.earlier.scale
            self.thresholds = (raw * self.map.scale + self.map.shift).sigmoid().float()
            return
        before, after = (
            each.double().logit(1e-12) for each in (self.before[0], self.probabilities())
        )
        for index in self.earlier.has_threshold.nonzero().flatten().tolist():
            threshold = float(self.thresholds[index])
            self.thresholds[index] = carried(threshold, before[:, index], after[:, index])

    def table(self) -> list[str]:
        chosen = self.predictor.decide(self.map(self.logits))[1]
        hits, passes = (chosen & self.truth).sum(0), (~chosen & ~self.truth & self.known).sum(0)
        rows = [["Class", "Positives", "Threshold", "Sensitivity (95%)", "Specificity (95%)"]]
        for index, name in enumerate(self.names):
            threshold = (
                f"{self.thresholds[index]:.4g}" if self.predictor.has_threshold[index] else "-"
            )
            found = Rate(int(hits[index]), int(self.positives[index]))
            passed = Rate(int(passes[index]), int(self.negatives[index]))
            rows.append([name, f"{found.images:,}", threshold, str(found), str(passed)])
        lines = aligned(rows)
        if not self.predictor.multi_label and not self.map.has_threshold.any():
            before, now = (
                float(((answers & self.truth).sum(0) / self.positives).nanmean())
                for answers in (self.before[1], chosen)
            )
            remedy = " Equal shares would favour the rare classes again." * (now < before - 0.02)
            lines.append(f"Balanced accuracy was {before:.3f}, and is now {now:.3f}.{remedy}")
        return lines

    def novelty(self) -> Novelty | None:
        held_out, training = self.images.held_out, self.images.training
        if training:
            classes = rarest_classes(training.labels.positive)
            return Novelty.held_out(training.features, classes, held_out.features)
        if not held_out.groups.any():
            return None
        return Novelty.cross_fitted(held_out.features, rarest_classes(self.truth), held_out.groups)

    def record(self) -> dict[str, object]:
        predictor, net, novelty = self.predictor, self.predictor.net, self.novelty()
        weights = net.state_dict()
        own = [name for name in weights if name.startswith("calibration.")]
        calibration = {name.removeprefix("calibration."): weights.pop(name) for name in own}
        hardware = {"bf16": net.bf16, "int8": net.int8, "pass_size": net.pass_size}
        return {key: part for key, part in predictor.record.items() if key != "format"} | {
            "targets": {self.names[index]: list(own) for index, own in self.targets.items()},
            "weights": weights,
            "calibration": calibration,
            "novelty": novelty and novelty.saved(),
            "scored_with": predictor.record["scored_with"] | hardware,
        }


def temperature_and_biases(logits: Tensor, classes: Tensor) -> tuple[float, Tensor]:
    """Bias-corrected temperature scaling (Alexandari et al., 2020)."""
    doubt = 1 / (len(classes) + 2)  # or images that are all right would ask for certainty
    targets = F.one_hot(classes, logits.shape[1]) * (1 - doubt) + doubt / logits.shape[1]
    return scale_and_shifts(logits, targets)


def calibration_error(confidences: Tensor, is_right: Tensor) -> float:
    """The expected calibration error, over equal bins."""
    bins = (confidences * ECE_BINS).long().clamp_max(ECE_BINS - 1)
    return float(bins.bincount(confidences.double() - is_right.double()).abs().sum() / len(bins))

from math import e, log

import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import sigmoid_focal_loss

from rcl.base.errors import UserError
from rcl.data.labels import Labels
from rcl.losses.classification import (
    Asymmetric,
    BinaryCrossEntropy,
    CrossEntropy,
    Focal,
    LogitAdjusted,
)
from rcl.losses.distillation import feature_distance, prototype_distance, softmax_divergence

FIRST_TWO = torch.tensor([True, True, False])
EVERY_LOSS = [
    (CrossEntropy(), False),
    (LogitAdjusted(), False),
    (Focal(2), False),
    (Focal(0.5), False),
    (BinaryCrossEntropy(), False),
    (BinaryCrossEntropy(), True),
    (Focal(0.5), True),
    (Asymmetric(0, 4, 0.05), True),
]


def attached(criterion, multi_label=False, shares=(0.5, 0.25, 0.25)):
    criterion.attach(multi_label=multi_label, class_shares=lambda: torch.tensor(shares))
    return criterion


def observed(*rows):
    return Labels.observe(torch.tensor(rows).bool())


def test_cross_entropy_equals_torchs_over_the_known_classes():
    logits, classes = torch.randn(9, 3), torch.randint(2, [9])
    labels, loss = Labels.observe(F.one_hot(classes, 3).bool()), attached(CrossEntropy())
    assert loss(logits, labels) == pytest.approx(F.cross_entropy(logits, classes))
    expected = F.cross_entropy(logits[:, :2], classes)
    assert loss(logits, labels.only(FIRST_TWO)) == pytest.approx(expected)


def test_bce_is_the_mean_over_known_cells():
    logits = torch.tensor([[0, log(3), 9]])
    loss = attached(BinaryCrossEntropy(), True)(logits, observed([1, 0, 0]).only(FIRST_TWO))
    assert loss == pytest.approx((log(2) + log(4)) / 2)


def test_focal_on_the_softmax_by_hand_and_on_sigmoids_as_torchvision():
    loss = attached(Focal(2))(torch.tensor([[log(3), 0]]), observed([1, 0]))
    assert loss == pytest.approx(-(0.25**2) * log(0.75))
    logits, truth = torch.randn(9, 3), torch.rand(9, 3) < 0.5
    expected = sigmoid_focal_loss(logits, truth.float(), alpha=-1, gamma=2, reduction="mean")
    assert attached(Focal(2), True)(logits, Labels.observe(truth)) == pytest.approx(expected)


def test_asymmetric_by_hand():
    logits = torch.tensor([[0.8, 0.55, 0.04]]).logit()
    loss = attached(Asymmetric(1, 4, 0.05), True)(logits, observed([1, 0, 0]))
    assert loss == pytest.approx((-0.2 * log(0.8) - 0.5**4 * log(0.5) + 0) / 3, rel=1e-5)


def test_the_asymmetric_focus_has_no_gradient():
    logits = torch.tensor([[0.8, 0.55]]).logit().requires_grad_()
    loss = attached(Asymmetric(1, 4, 0.05), True)(logits, observed([1, 0]))
    expected = [-0.2 * 0.2 / 2, 0.5**4 * 0.55 * 0.45 / 0.5 / 2]
    assert torch.autograd.grad(loss, logits)[0][0].tolist() == pytest.approx(expected, rel=1e-4)


def test_logit_adjustment_adds_log_shares_and_leaves_out_undrawn_classes():
    loss = attached(LogitAdjusted(), shares=(0.75, 0.25, 0.0))
    logits = torch.tensor([[0.0, 0.0, 50.0]], requires_grad=True)
    value = loss(logits, observed([0, 1, 0]))
    assert value.item() == pytest.approx(log(4))
    assert torch.autograd.grad(value, logits)[0][0].tolist() == pytest.approx([0.75, -0.75, 0])


@pytest.mark.parametrize(("criterion", "multi_label"), EVERY_LOSS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_an_unknown_cell_has_no_effect_and_all_stays_finite(criterion, multi_label, dtype, scale):
    loss, labels = attached(criterion, multi_label), observed([1, 0, 0], [0, 1, 0]).only(FIRST_TWO)
    logits = (scale * torch.tensor([[1, -1, 0.3], [0.5, -2, 1]])).to(dtype).requires_grad_()
    value = loss(logits, labels)
    (gradient,) = torch.autograd.grad(value, logits)
    assert value.isfinite()
    assert gradient.isfinite().all()
    assert gradient[:, :2].any()
    assert not gradient[:, 2].any()
    assert loss(logits + 7 * ~FIRST_TWO, labels) == value
    assert loss(logits, labels.only(~torch.ones(3).bool())) == 0


def test_a_loss_refuses_the_wrong_label_type():
    with pytest.raises(UserError, match="multi-label"):
        attached(CrossEntropy(), multi_label=True)


def test_distillation_losses_by_hand():
    student, teacher = torch.tensor([[0.0, 0.0, 9.0]]), torch.tensor([[2.0, 0.0, -9.0]])
    p = e / (e + 1)
    expected = p * log(2 * p) + (1 - p) * log(2 * (1 - p))
    assert softmax_divergence(student, teacher, FIRST_TWO, 2) == pytest.approx(expected, rel=1e-5)
    assert feature_distance(student, teacher) == pytest.approx((4 + 324) / 3)
    now = torch.tensor([[3.0, 0], [0, 2], [1, 0]], requires_grad=True)
    distance = prototype_distance(now, torch.tensor([[0.0, 5], [0, 7], [-1, 0]]), FIRST_TWO)
    assert distance.item() == pytest.approx(2**0.5)
    assert torch.autograd.grad(distance, now)[0].isfinite().all()  # also at distance 0

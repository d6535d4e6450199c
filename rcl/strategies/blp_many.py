from dataclasses import dataclass

from rcl.strategies.blp import BalancedPropagation


@dataclass(kw_only=True)
class ManyClassPropagation(BalancedPropagation):
    """The preset for many classes: BDA's discriminant predicts from all of the network's blocks."""

    classifier: str = "running"
    propagate: bool = True
    averaging: float = 0.5
    later_epochs_share: float = 0.3
    later_lr_share: float = 0.3
    multilayer: bool = True
    centres: bool = True
    four_views: bool = True
    carry_means: bool = True

    plain_first_task = BalancedPropagation.plain_first_task

from dataclasses import dataclass

from rcl.strategies.blp_many import ManyClassPropagation


@dataclass(kw_only=True)
class TurnedPropagation(ManyClassPropagation):
    """The preset for many classes, which also learns each image's rotation."""

    rotations: bool = True

    later_settings = (
        *("propagate", "multilayer", "centres", "four_views", "carry_means", "averaging"),
        *("later_epochs_share", "later_lr_share"),
    )

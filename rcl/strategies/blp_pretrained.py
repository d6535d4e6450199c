from dataclasses import dataclass, field

from rcl.strategies.blp import BalancedPropagation


@dataclass
class PretrainedPropagation(BalancedPropagation):
    """The preset for a pretrained backbone: BDA reads it as it came, and BLP adapts a copy."""

    imprint: bool = True
    adapted_share: float | None = field(default=0.25, kw_only=True)

"""The network as an earlier moment left it."""

import copy

from rcl.models.network import Network


def frozen_copy(net: Network) -> Network:
    """A copy in eval mode that takes no gradient. Refresh it with `load_state_dict`."""
    return copy.deepcopy(net).eval().requires_grad_(False)

"""The size of a network, as papers state it."""

from rcl.models.network import Network


def parameter_count(net: Network) -> int:
    """Trained or not, and with what its head keeps in order to predict, such as a projection."""
    return sum(each.numel() for each in (*net.parameters(), *net.head.buffers()))

"""One picture's labels, as a bit for each class."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from typing import NamedTuple


class Marks(NamedTuple):
    positive: int = 0
    known: int = 0  # 0 in a single-label model, where one class rules out the others

    @classmethod
    def of(cls, positive: bytes, known: bytes) -> "Marks":
        return cls(int.from_bytes(positive, "little"), int.from_bytes(known, "little"))

    @property
    def is_single(self) -> bool:
        return bool(self.positive and not self.known)

    def overruled(self, later: "Marks") -> "Marks":
        """The classes that `later` does not know keep their labels."""
        if later.is_single:
            return later
        return Marks(self.positive & ~later.known | later.positive, self.known | later.known)

    def only(self, classes: int) -> "Marks":
        return Marks(self.positive & classes, self.known & classes)

    def changed_since(self, earlier: "Marks") -> int:
        """The classes of which it says something new."""
        if self.is_single:
            return self.positive & ~earlier.positive
        return self.known & (~earlier.known | self.positive ^ earlier.positive)

    def renamed(self, old: int, new: int, *, joins: bool) -> "Marks":
        """`old` and `new` are single bits. A joined class is absent only where both were."""
        rest = self.only(~(old | new))
        if self.positive & (old | new):
            return Marks(rest.positive | new, rest.known | new if self.known else 0)
        is_absent = self.known & old and (self.known & new or not joins)
        return Marks(rest.positive, rest.known | new) if is_absent else rest


def as_bytes(bits: int) -> bytes:
    return bits.to_bytes(bits.bit_length() // 8 + 1, "little")


def bits_of(names: Iterable[str], ids: Mapping[str, int]) -> int:
    return sum(1 << ids[name] for name in {*names})


def classes_in(marks: Iterable[Marks], ids: Mapping[str, int]) -> list[str]:
    """Those that any of them knows."""
    return names_in(reduce(or_, (positive | known for positive, known in {*marks}), 0), ids)


def names_in(bits: int, ids: Mapping[str, int]) -> list[str]:
    return sorted(name for name, number in ids.items() if bits >> number & 1)

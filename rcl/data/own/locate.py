"""Find the file that a table means: by its path, by its id, or by a path on another machine."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from rcl.base.errors import UserError
from rcl.base.wording import counted, some
from rcl.data.own.files import SYSTEM_NAMES, is_image, is_output
from rcl.data.own.listing import clean_name, without_zero_fraction
from rcl.data.own.sheet import MAX_ROWS

ELSEWHERE = re.compile(r"/|[A-Za-z][A-Za-z0-9+.-]*:/")  # a root, a drive or an address
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which Label Studio gives to each file's name


def locate(names: Collection[str], root: Path, learned: Container[str] = ()) -> dict[str, str]:
    """The path under `root` for each name that is not one already, where it is found.

    A path among the `learned` means the picture that was there, and no namesake elsewhere.
    """
    start = str(root)
    # A Path for each of 100,000 images would take seconds.
    paths = ((name, os.path.join(start, name)) for name in names)  # noqa: PTH118
    present = {n for n, path in paths if os.path.normpath(path) in learned or os.path.isfile(path)}  # noqa: PTH113
    in_use = {posixpath.dirname(name) for name in present}
    search, found = Search(root), {}
    for name in (name for name in names if name not in present):
        # Where its neighbours are found as typed, a file elsewhere is another picture.
        files = search.beside(name) or (
            [] if posixpath.dirname(name) in in_use else search.anywhere(name)
        )
        if len(files) > 1:
            raise UserError(
                f"The table's {name} may be any of {some(files, 5)} under {root}.\n"
                "Name the images' own folder with dataset.image_root, or give fuller paths."
            )
        if files:
            found[name] = files[0]
    claims = defaultdict(list)
    for name, file in found.items():
        claims[file].append(name)
    # Namesakes from different folders are different pictures, of which one at most is here.
    return {
        name: file
        for name, file in found.items()
        if file not in present and len({*map(posixpath.dirname, claims[file])}) == 1
    }


def location_remarks(found: dict[str, str]) -> list[str]:
    return [
        f"Found by name, and not at the table's path: {counted(len(found), 'image')}, "
        f"such as {name} at {found[name]}."
        for name in sorted(found)[:1]
    ]


class Search:
    """Files are known by their names with and without the suffix, in any capitals."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_folder: dict[str, dict[str, list[str]]] = {}

    def beside(self, name: str) -> list[str]:
        """In the very folder that the name gives."""
        folder, last = posixpath.split(name)
        if folder not in self._by_folder:
            files = next(os.walk(self.root / folder), ("", [], []))[2]
            self._by_folder[folder] = by_name(posixpath.join(folder, file) for file in files)
        return self._images(self._by_folder[folder].get(key_of(last), []))

    def anywhere(self, name: str) -> list[str]:
        """Those whose folders agree with the name's for the longest."""
        is_elsewhere = bool(ELSEWHERE.match(name))
        for spelling in dict.fromkeys([name, path_in_address(name)]):
            *folders, last = map(key_of, spelling.split("/"))
            files = self._all.get(last) or self._all.get(UPLOAD_PREFIX.sub("", last), [])
            agreeing = defaultdict(list)
            for file in files:
                own = [*map(key_of, file.split("/")[:-1])]
                pairs = zip(reversed(folders), reversed(own), strict=False)
                shared = len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])
                if is_elsewhere or shared == min(len(folders), len(own)):
                    agreeing[shared].append(file)
            if agreeing:
                return self._images(agreeing[max(agreeing)])
        return []

    @cached_property
    def _all(self) -> dict[str, list[str]]:
        return by_name(files_under(self.root))

    def _images(self, files: list[str]) -> list[str]:
        """Without the annotations that share an image's name."""
        return sorted(file for file in files if is_image(self.root, file))


def by_name(files: Iterator[str]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for file in files:
        name = posixpath.basename(file)
        for key in {key_of(name), key_of(posixpath.splitext(name)[0])}:
            index[key].append(file)
    return index


def key_of(name: str) -> str:
    return without_zero_fraction(clean_name(name).casefold())


def path_in_address(address: str) -> str:
    """Without a signature after it. Label Studio puts a local file's path after ?d=."""
    path, _, query = address.partition("?")
    return unquote(query[2:] if query.startswith("d=") else path).replace("\\", "/")


def files_under(root: Path) -> Iterator[str]:
    """A folder that cannot be opened is passed over, as the table may lie anywhere."""
    seen, count = set(), 0
    for directory, below, names in os.walk(root, followlinks=True):
        folder = Path(directory)
        if folder.resolve() in seen:
            below.clear()
            continue
        seen.add(folder.resolve())
        visible = (n for n in below if not n.startswith(".") and n.lower() not in SYSTEM_NAMES)
        below[:] = sorted(name for name in visible if not is_output(folder / name))
        if (count := count + len(names)) > 2 * MAX_ROWS:
            raise UserError(
                f"{root} has too many files to search for the table's images. "
                "Name their folder with dataset.image_root."
            )
        prefix = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
        yield from (prefix + name for name in names)

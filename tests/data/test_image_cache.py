import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rcl.base.errors import UserError
from rcl.data.images import cache as image_cache
from rcl.data.images import cache_files
from rcl.data.images.cache import ImageCache
from rcl.data.images.decode import decode, read_image

NAMES = [f"{number}.png" for number in range(12)]


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "Fotos é").mkdir()
    for number, name in enumerate(NAMES):
        Image.new("L", (9, 7), number).save(tmp_path / "Fotos é" / name)
    return ImageCache(tmp_path / "Fotos é", tmp_path / "cache", side=4, channels=1)


@pytest.fixture
def decoded(monkeypatch):
    names = []
    monkeypatch.setattr(
        image_cache,
        "read_image",
        lambda file, *how: names.append(file.name) or read_image(file, *how),
    )
    return names


def shades(cache, names=NAMES):
    mapped, rows = cache.load(names)
    return mapped[rows, 0, 0, 0].tolist()


@pytest.mark.parametrize("channels", [1, 3])
def test_every_mode_of_one_picture_gives_the_same_pixels(tmp_path, channels):
    grey = Image.fromarray(np.random.RandomState(0).randint(256, size=(20, 20), dtype=np.uint8))
    copies = [grey.convert(mode) for mode in ("L", "RGB", "RGBA", "P", "LA")]
    copies.append(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257))
    for side in (20, 8):
        expected = np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR))[..., None]
        for copy in copies:
            copy.save(tmp_path / "copy.png")
            pixels = decode(tmp_path / "copy.png", side, channels)
            assert pixels.shape == (side, side, channels)
            assert (pixels == expected).all(), copy.mode


def test_any_requests_get_their_own_images_and_each_file_is_decoded_once(cache, decoded):
    @given(st.lists(st.integers(0, 11), min_size=1))
    def check(numbers):
        assert shades(cache, [NAMES[number] for number in numbers]) == numbers

    check()
    assert len(decoded) == len(set(decoded))


def test_a_changed_file_is_decoded_again_and_a_running_job_keeps_the_old(cache, decoded):
    mapped, rows = cache.load(NAMES)
    Image.new("L", (30, 30), 200).save(cache.root / "3.png")
    assert shades(cache)[2:5] == [2, 200, 4]
    assert decoded[12:] == ["3.png"]
    assert mapped[rows[3], 0, 0, 0] == 3
    assert sorted(path.name for path in cache.root.iterdir()) == sorted(NAMES)


@pytest.mark.parametrize("tick", [0, cache_files.CLOCK_TICK_NS])
def test_the_content_decides_where_name_size_and_time_stay(cache, decoded, monkeypatch, tick):
    monkeypatch.setattr("rcl.data.images.cache_files.CLOCK_TICK_NS", tick)
    names = ["a.bmp", "b.bmp", "c.bmp"]
    a, b, c = files = [cache.root / name for name in names]

    def write(file, shade):
        Image.new("L", (4, 4), shade).save(file)
        os.utime(file, (0, 0))  # as an archive without times unpacks

    for shade, file in enumerate(files):
        write(file, shade)
    assert shades(cache, names) == [0, 1, 2]
    a.rename(cache.root / "aside"), b.rename(a), (cache.root / "aside").rename(b)
    assert shades(cache, names) == [1, 0, 2]
    write(c, 9)
    assert shades(cache, names) == [1, 0, 9]
    a.touch()
    assert shades(cache, names) == [1, 0, 9]
    assert len(decoded) == 6


def test_a_kill_keeps_the_finished_batches(cache, decoded, monkeypatch):
    whole = ImageCache._decoded

    def killed(self, names):
        yield from list(whole(self, names))[:7]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(image_cache, "BATCH_IMAGES", 5)
        patch.setattr(ImageCache, "_decoded", killed)
        with pytest.raises(KeyboardInterrupt):
            cache.load(NAMES)
    assert shades(cache, NAMES[::-1]) == list(range(11, -1, -1))
    assert sorted(decoded[12:]) == sorted(NAMES[5:])


@pytest.mark.parametrize("part", ["pixels", "index"])
def test_a_cache_that_is_cut_short_mends_itself(cache, part):
    cache.load(NAMES)
    (file,) = cache.folder.glob(f"{part}.*")
    file.write_bytes(file.read_bytes()[:70])
    assert shades(cache, NAMES[9:]) == [9, 10, 11]
    assert shades(cache) == list(range(12))


def test_two_jobs_at_once_share_the_work(cache, decoded):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda names: shades(cache, names), [NAMES, NAMES[::-1]])
    assert first == second[::-1] == list(range(12))
    assert len(decoded) == 12


def test_all_unreadable_images_are_named_at_once(cache):
    (cache.root / "1.png").write_text("<html>")
    (cache.root / "2.png").write_bytes((cache.root / "2.png").read_bytes()[:45])
    (cache.root / "3.png").unlink()
    with pytest.raises(UserError, match=r"3 images: .*1\.png .*2\.png .*3\.png \(No such file"):
        cache.load(NAMES)
    for name in NAMES[4:]:
        (cache.root / name).write_bytes(b"")
    with pytest.raises(UserError, match="6 more, all listed in") as caught:
        cache.load(NAMES)
    assert str(caught.value).count("cannot identify") == 1
    assert len((cache.folder / "unreadable.txt").read_text("utf-8").splitlines()) == 11


def test_a_cache_that_cannot_be_written_names_its_key(cache):
    cache.folder.parent.write_text("a file")
    with pytest.raises(UserError, match="set cache_root"):
        cache.load(NAMES)


def test_damaged_pixels_are_decoded_again(cache, decoded):
    cache.load(NAMES)
    content = bytearray(cache.files.pixels.read_bytes())
    content[3 * 16] = 200
    cache.files.pixels.write_bytes(content)
    assert shades(cache) == list(range(12))
    assert decoded[12:] == ["3.png"]


def test_deleted_and_replaced_images_leave_every_size_but_not_a_running_job(cache):
    larger = ImageCache(cache.root, cache.folder.parent, side=6, channels=1)
    larger.load(NAMES)
    running, rows = cache.load(NAMES)
    (cache.root / "3.png").unlink()
    Image.new("L", (9, 7), 77).save(cache.root / "5.png")
    rest = [name for name in NAMES if name != "3.png"]
    assert shades(cache, rest) == [0, 1, 2, 4, 77, 6, 7, 8, 9, 10, 11]
    for each in (cache, larger):
        assert not {3, 5} & {*each.files.pixels.read_bytes()}
    assert running[rows, 0, 0, 0].tolist() == list(range(12))

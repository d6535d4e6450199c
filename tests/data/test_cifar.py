import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import results

from rcl.base.errors import UserError
from rcl.data import cifar

IMAGES = 20


@pytest.fixture(autouse=True)
def small_batches(request, monkeypatch):
    if "real_data" not in request.fixturenames:
        for name in cifar.CIFAR10.batches:
            monkeypatch.setitem(cifar.CIFAR10.batches, name, IMAGES)


def batch(number):
    pixels = np.random.RandomState(number).randint(256, size=(IMAGES, 3072)).astype(np.uint8)
    return pixels, [index % 10 for index in range(IMAGES)]


def write_binary(root):
    folder = root / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    for number, name in enumerate(cifar.CIFAR10.batches):
        records = [bytes([label, *row]) for row, label in zip(*batch(number), strict=True)]
        (folder / f"{name}.bin").write_bytes(b"".join(records))
    return folder


def python2_pickle(pixels, labels):
    """The opcodes of the publisher's files, whose strings are 8-bit and whose NumPy is old."""

    def text(content):
        return b"T" + len(content).to_bytes(4, "little") + content

    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    dtype = (
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xff"
    )
    state = (
        b"(K\x01K%cM\x00\x0c\x86" % len(pixels) + dtype + b"K\x00tb\x89" + text(pixels.tobytes())
    )
    classes = b"](" + b"".join(b"K%c" % label for label in labels) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + state + b"tb" + text(b"labels") + classes + b"u."


def write_pickles(root, dumps=python2_pickle):
    folder = root / "cifar-10-batches-py"
    folder.mkdir(parents=True)
    for number, name in enumerate(cifar.CIFAR10.batches):
        (folder / name).write_bytes(dumps(*batch(number)))
    return folder


def test_a_record_is_a_label_and_then_three_planes(tmp_path):
    raw = (write_binary(tmp_path) / "test_batch.bin").read_bytes()[3073 * 3 :]
    source = cifar.read_cifar(cifar.CIFAR10, tmp_path)
    assert source.classes[source.is_test][3] == raw[0] == 3
    pixel = source.images[source.is_test][3][5, 7].tolist()
    assert pixel == [raw[1 + plane * 1024 + 5 * 32 + 7] for plane in range(3)]


@pytest.mark.parametrize(
    "dumps",
    [
        python2_pickle,
        lambda pixels, labels: pickle.dumps({"data": pixels, "labels": labels}, 2),
        lambda pixels, labels: pickle.dumps({b"data": pixels, b"labels": np.array(labels)}, 5),
    ],
)
def test_both_formats_give_the_same_stream(tmp_path, dumps):
    write_binary(tmp_path / "bin")
    inner = write_pickles(tmp_path / "py", dumps)
    streams = [
        cifar.cifar10_lt(data_root=root, head_size=10, imbalance_ratio=0.5)
        for root in (tmp_path / "bin", tmp_path / "py", inner)
    ]
    assert len({stream.hash for stream in streams}) == 1


def test_a_whole_format_is_preferred_to_an_incomplete_one(tmp_path):
    (write_binary(tmp_path) / "test_batch.bin").unlink()
    folder = write_pickles(tmp_path)
    assert {file.parent for file in cifar.read_cifar(cifar.CIFAR10, tmp_path).sources} == {folder}


def test_a_pickle_runs_no_code(tmp_path):
    marker = tmp_path / "made"
    payload = b"cos\nmkdir\n(V" + marker.as_posix().encode() + b"\ntR."
    (write_pickles(tmp_path) / "data_batch_2").write_bytes(payload)
    with pytest.raises(UserError, match=r"data_batch_2: it asks to run os\.mkdir"):
        cifar.read_cifar(cifar.CIFAR10, tmp_path)
    assert not marker.exists()


@pytest.mark.parametrize("write", [write_binary, write_pickles])
def test_a_file_cut_anywhere_is_named(tmp_path, write):
    file = sorted(write(tmp_path).iterdir())[2]
    whole = file.read_bytes()

    @given(st.integers(0, len(whole) - 1) | st.just(3073 * 5))
    def check(length):
        file.write_bytes(whole[:length])
        with pytest.raises(UserError, match=r"Cannot read .*data_batch_3"):
            cifar.read_cifar(cifar.CIFAR10, tmp_path)

    check()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "No such file"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "cut short"),
        (lambda file: file.write_bytes(b"\x0a" + file.read_bytes()[1:]), "labels"),
    ],
)
def test_the_command_explains_a_bad_file_and_writes_nothing(command, tmp_path, damage, cause):
    damage(write_binary(tmp_path / "data") / "data_batch_4.bin")
    status, _, err = command("dataset=cifar10_lt", "data_root=data")
    assert (status, len(err.splitlines())) == (2, 2)
    assert "data_batch_4.bin" in err
    assert cause in err
    assert not (tmp_path / "outputs").exists()


def test_a_skip_notices_changed_data_but_not_a_touched_or_removed_file(command, tmp_path):
    folder = write_binary(tmp_path / "Fotos é (2)")
    file = folder / "test_batch.bin"
    arguments = ["dataset=cifar10_lt", "data_root=Fotos é (2)", "backbone=convnet", "epochs=1"]
    arguments += ["backbone.width=8", "dataset.head_size=4", "imbalance_ratio=1"]
    assert command(*arguments).status == 0
    before = results()

    file.write_bytes(file.read_bytes())
    assert "Skipped" in command(*arguments).out
    content = io.BytesIO(file.read_bytes())
    content.getbuffer()[100] ^= 1
    file.write_bytes(content.getvalue())
    status, _, err = command(*arguments)
    assert status == 2
    assert "data has changed" in err
    assert "rerun=true" in err
    folder.rename(tmp_path / "elsewhere")
    assert "were not compared" in command(*arguments).out
    assert results() == before


def test_real_cifar10_has_the_papers_tasks_and_statistics(real_data):
    stream = cifar.cifar10_lt(data_root=real_data)
    assert [len(task.members) for task in stream.tasks] == [7997, 2873, 1032, 371, 133]
    test = stream.scored["default"]
    assert test.labels.positive.sum(0).tolist() == [1000] * 10
    assert (test.images.float().mean((0, 1, 2)) / 255).tolist() == pytest.approx(
        stream.mean, abs=0.01
    )
    assert stream.hash[:16] == "dca4844c18597e9f"


def test_cifar100_in_both_layouts_has_the_papers_counts(tmp_path):
    binary, pickled = tmp_path / "a/cifar-100-binary", tmp_path / "b/cifar-100-python"
    for folder in (binary, pickled):
        folder.mkdir(parents=True)
    for name, count in (("train", 50_000), ("test", 10_000)):
        fine = np.random.RandomState(0).permutation(count) % 100
        pixels = np.add(fine[:, None], np.arange(3072) // 1024, dtype=np.uint8, casting="unsafe")
        np.hstack([np.uint8([fine // 5, fine]).T, pixels]).tofile(binary / f"{name}.bin")
        batch = {
            "data": pixels,
            "fine_labels": fine.tolist(),
            "coarse_labels": (fine // 5).tolist(),
        }
        (pickled / name).write_bytes(pickle.dumps(batch, 4))

    stream, twin = (cifar.cifar100_lt(data_root=tmp_path / root) for root in "ab")
    assert stream.hash == twin.hash
    assert (stream.size, [len(task.classes) for task in stream.tasks]) == (10_847, [20] * 5)
    assert [stream.class_names[index] for index in (0, 50, 99)] == ["apple", "mouse", "worm"]
    test = stream.scored["default"]
    assert test.labels.positive.sum(0).tolist() == [100] * 100
    assert (test.images[:, 3, 7, 2] == test.labels.values.argmax(1) + 2).all()
    shuffled = cifar.cifar100_lt(data_root=binary, imbalance_ratio=0.1, order="shuffled")
    assert shuffled.size == 19_573

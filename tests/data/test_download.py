import hashlib
import io
import socket
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from rich.console import Console

from rcl.base.errors import UserError
from rcl.data import cifar, download
from rcl.data.download import Archive, install


def packed():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        member = tarfile.TarInfo("set/batch.bin")
        member.size = 5
        tar.addfile(member, io.BytesIO(b"hello"))
    return content.getvalue()


PACKED = packed()
ANSWERS = {  # status, declared length, body
    "good": (200, len(PACKED), PACKED),
    "unsized": (200, None, PACKED),
    "missing": (404, 0, b""),
    "page": (200, 20, b"<html>Sign in</html>"),
    "short": (200, len(PACKED), PACKED[:40]),
}
STARTS = []  # the first byte that each request asked for


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.path.split("/")[1]
        STARTS.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
        rest = PACKED[start:]
        status, length, body = ANSWERS.get(answer, (206 if start else 200, len(rest), rest))
        self.send_response(status)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body[:40] if answer == "stalling" else body)
        if answer == "stalling":
            self.rfile.read()  # until the client gives up

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr(download, "PAUSES", (0,))
    STARTS.clear()


@pytest.fixture(scope="module")
def archive():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield lambda answer: Archive(
            f"http://127.0.0.1:{server.server_port}/{answer}/set.tar.gz",
            hashlib.md5(PACKED).hexdigest(),
            "set",
        )
        server.shutdown()


@pytest.mark.parametrize("answer", ["good", "unsized"])
def test_a_download_leaves_just_the_folder(archive, tmp_path, answer):
    install(archive(answer), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["set"]
    assert (tmp_path / "set" / "batch.bin").read_bytes() == b"hello"


def test_a_terminal_shows_a_bar(archive, tmp_path, monkeypatch):
    console = Console(file=io.StringIO(), force_terminal=True, _environ={})
    monkeypatch.setattr(download, "get_console", lambda: console)
    install(archive("good"), tmp_path)
    assert "100%" in console.file.getvalue()


def test_a_download_goes_on_after_each_stall(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.3)
    install(archive("stalling"), tmp_path)
    assert STARTS == [0, 40, 80]
    assert (tmp_path / "set" / "batch.bin").read_bytes() == b"hello"


@pytest.mark.parametrize("answer", ["ranged", "good"])
def test_a_failed_download_is_kept_for_the_next_command(archive, tmp_path, answer):
    with pytest.raises(UserError, match=r"bytes early.*\nRepeat the command to go on"):
        install(archive("short"), tmp_path)
    STARTS.clear()
    install(archive(answer), tmp_path)  # "good" ignores the range, and sends it all
    assert (STARTS, [path.name for path in tmp_path.iterdir()]) == ([40], ["set"])


def test_parallel_jobs_download_once(archive, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(install, [archive("good")] * 4, [tmp_path] * 4))
    assert (STARTS, [path.name for path in tmp_path.iterdir()]) == ([0], ["set"])


@pytest.mark.parametrize(("answer", "cause"), [("missing", "404"), ("page", "checksum")])
def test_a_bad_download_gives_the_manual_steps_and_no_cache(archive, tmp_path, answer, cause):
    with pytest.raises(UserError, match=f"{cause}.*\nDownload http.* and unpack it"):
        install(archive(answer), tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_archive_that_is_already_there_is_used_and_kept(archive, tmp_path):
    (tmp_path / "set.tar.gz").write_bytes(PACKED)
    install(archive("missing"), tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["set", "set.tar.gz"]


def test_no_network_is_two_lines(command, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/set.tar.gz"
        archive = replace(cifar.CIFAR10.archive, url=url)
        monkeypatch.setattr(cifar, "CIFAR10", replace(cifar.CIFAR10, archive=archive))
        status, out, err = command("dataset=cifar10_lt", "data_root=data")
    assert (status, out, len(err.splitlines())) == (2, "", 2)
    assert url in err
    assert [path.name for path in tmp_path.rglob("*")] == ["data"]

"""Downloads and archive extraction, against a local HTTP server."""

import hashlib
import io
import random
import tarfile
import threading
import time
import zipfile
from email.utils import formatdate
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from tests.builders import limit_file_size, write_file
from zsd import InputError
from zsd.config.dataset import ArchiveConfig
from zsd.data import http_transfer
from zsd.data.downloads import download_archive
from zsd.embeddings import released_vectors
from zsd.embeddings.sources import embed_names

PAYLOAD = random.Random(0).randbytes(300_000)


class FakeFileServer(HTTPServer):
    """Serves one file, with configurable faults."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), FakeFileHandler)
        self.body = b""
        self.status = HTTPStatus.OK
        self.supports_ranges = True
        self.truncate_first_response_at = None  # a byte offset
        self.stalls_first_response = False
        self.sends_content_length = True
        self.rate_limited_request_count = 0  # the first requests get status 429
        self.retry_after = None
        self.range_headers = []  # one per request; None if it had no Range header

    def set_file(self, filename, body):
        """Serve `body`, and return its URL and MD5."""
        self.body = body
        return f"http://127.0.0.1:{self.server_port}/{filename}", hashlib.md5(body).hexdigest()


class FakeFileHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        is_first_request = not server.range_headers
        range_header = self.headers.get("Range")
        server.range_headers.append(range_header)
        if len(server.range_headers) <= server.rate_limited_request_count:
            self.send_response(HTTPStatus.TOO_MANY_REQUESTS)
            if server.retry_after is not None:
                self.send_header("Retry-After", server.retry_after)
            self.end_headers()
            return
        start = 0
        if range_header and server.supports_ranges:
            start = int(range_header.removeprefix("bytes=").removesuffix("-"))
        if start >= len(server.body):
            self.send_error(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
            return
        end = server.truncate_first_response_at if is_first_request else None
        self.send_response(HTTPStatus.PARTIAL_CONTENT if start > 0 else server.status)
        if server.sends_content_length:
            self.send_header("Content-Length", str(len(server.body) - start))
        self.end_headers()
        self.wfile.write(server.body[start:end])
        if is_first_request and server.stalls_first_response:
            self.rfile.read()  # blocks until the client closes the connection

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http_transfer, "_BACKOFF_SECONDS", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with FakeFileServer() as file_server:
        options = {"poll_interval": 0.01}
        threading.Thread(target=file_server.serve_forever, kwargs=options, daemon=True).start()
        yield file_server
        file_server.shutdown()


@pytest.fixture
def delays(monkeypatch):
    """The durations that `http_transfer` would have slept."""
    durations = []
    monkeypatch.setattr(http_transfer, "time", SimpleNamespace(sleep=durations.append))
    return durations


def serve_archive(server, suffix="tar", members=("set/list.txt", "set/other.txt")):
    """Serve an archive in which each of `members` contains `PAYLOAD`, and return its config."""
    buffer = io.BytesIO()
    if suffix == "zip":
        with zipfile.ZipFile(buffer, "w") as zip_file:
            for name in members:
                zip_file.writestr(name, PAYLOAD)
    else:
        with tarfile.open(fileobj=buffer, mode="w") as tar_file:
            for name in members:
                member_info = tarfile.TarInfo(name)
                member_info.size = len(PAYLOAD)
                tar_file.addfile(member_info, io.BytesIO(PAYLOAD))
    url, md5 = server.set_file(f"set.{suffix}", buffer.getvalue())
    return ArchiveConfig(url, md5, provides="set/list.txt")


@pytest.mark.parametrize("suffix", ["tar", "zip"])
def test_archive_is_downloaded_once_and_overwrites_nothing(server, tmp_path, suffix):
    write_file(tmp_path / "set/other.txt", "existing content")
    archive = serve_archive(server, suffix)
    download_archive(archive, tmp_path)
    download_archive(archive, tmp_path)
    assert (tmp_path / "set/list.txt").read_bytes() == PAYLOAD
    assert (tmp_path / "set/other.txt").read_text() == "existing content"
    assert len(server.range_headers) == 1


@pytest.mark.parametrize("supports_ranges", [True, False])
@pytest.mark.parametrize("sends_content_length", [True, False])
def test_truncated_download_resumes(server, tmp_path, supports_ranges, sends_content_length):
    server.sends_content_length = sends_content_length
    server.truncate_first_response_at = 200_000
    server.supports_ranges = supports_ranges
    download_archive(serve_archive(server), tmp_path)
    assert (tmp_path / "set/list.txt").read_bytes() == PAYLOAD
    assert server.range_headers[0] is None
    assert server.range_headers[1].startswith(("bytes=1", "bytes=2"))


def test_complete_response_without_content_length_needs_one_request(server, tmp_path):
    server.sends_content_length = False
    download_archive(serve_archive(server), tmp_path)
    assert server.range_headers == [None]


def test_rate_limited_download_waits_for_retry_after(server, tmp_path, delays):
    server.rate_limited_request_count = 2
    server.retry_after = "7"
    download_archive(serve_archive(server), tmp_path)
    assert (tmp_path / "set/list.txt").read_bytes() == PAYLOAD
    assert delays == [7, 7]


def test_retry_after_may_be_a_date(server, tmp_path, delays):
    server.rate_limited_request_count = 1
    server.retry_after = formatdate(time.time() + 60, usegmt=True)
    download_archive(serve_archive(server), tmp_path)
    assert delays == [pytest.approx(60, abs=10)]


def test_long_retry_after_is_reported_without_waiting(server, tmp_path, delays):
    server.rate_limited_request_count = 1
    server.retry_after = "3600"
    with pytest.raises(InputError, match=r"429.*a retry in 3600 seconds"):
        download_archive(serve_archive(server), tmp_path)
    assert delays == []


@pytest.mark.parametrize("retry_after", [None, "soon"])
def test_rate_limit_retries_are_bounded(server, tmp_path, delays, monkeypatch, retry_after):
    monkeypatch.setattr(http_transfer, "_BACKOFF_SECONDS", 0.5)
    server.rate_limited_request_count = 100
    server.retry_after = retry_after
    with pytest.raises(InputError, match="429"):
        download_archive(serve_archive(server), tmp_path)
    assert delays == [5, 10, 15]


def test_stalled_download_resumes_after_timeout(server, tmp_path, monkeypatch):
    monkeypatch.setattr(http_transfer, "_TIMEOUT_SECONDS", 0.5)
    server.truncate_first_response_at = 200_000
    server.stalls_first_response = True
    download_archive(serve_archive(server), tmp_path)
    assert (tmp_path / "set/list.txt").read_bytes() == PAYLOAD
    assert server.range_headers[1] is not None


def test_disk_full_error_names_the_file_and_download_resumes(server, tmp_path):
    archive = serve_archive(server)
    with limit_file_size(100_000), pytest.raises(OSError, match=r"set\.tar\.part"):
        download_archive(archive, tmp_path)
    download_archive(archive, tmp_path)
    assert (tmp_path / "set/list.txt").read_bytes() == PAYLOAD
    assert server.range_headers == [None, "bytes=100000-"]


@pytest.mark.parametrize("sends_content_length", [True, False])
def test_checksum_mismatch_leaves_no_data(server, tmp_path, sends_content_length):
    server.sends_content_length = sends_content_length
    archive = serve_archive(server)
    server.body = server.body.replace(PAYLOAD[:9], b"123456789")
    with pytest.raises(InputError, match="corrupt or different"):
        download_archive(archive, tmp_path)
    assert not list(tmp_path.glob("set*"))


def test_client_error_is_not_retried_and_names_the_destination(server, tmp_path):
    server.status = HTTPStatus.NOT_FOUND
    with pytest.raises(InputError, match=r"404.*save it as .*set\.tar"):
        download_archive(serve_archive(server), tmp_path)
    assert len(server.range_headers) == 1


def test_tar_path_traversal_is_rejected(server, tmp_path):
    archive = serve_archive(server, "tar", ["set/list.txt", "../../out.txt"])
    with pytest.raises(InputError, match="cannot be extracted safely"):
        download_archive(archive, tmp_path / "data")
    assert not list(tmp_path.rglob("*.txt"))


def test_zip_path_traversal_is_sanitized(server, tmp_path):
    archive = serve_archive(server, "zip", ["set/list.txt", "../../out.txt"])
    download_archive(archive, tmp_path / "a/data")
    assert list(tmp_path.rglob("out.txt")) == [tmp_path / "a/data/out.txt"]


def test_released_vectors_are_downloaded_and_mapped_to_class_names(server, tmp_path, monkeypatch):
    url, md5 = server.set_file("w.txt", b"1,2\n3,4\n")
    release = released_vectors.Release(url, md5, ("cat", "hot dog"))
    monkeypatch.setitem(released_vectors.RELEASES, "coco-glove", release)
    monkeypatch.setenv("ZSD_DATA", str(tmp_path / "data"))
    assert embed_names("coco-glove", ["hot dog", "cat"]).vectors.tolist() == [[2, 4], [1, 3]]

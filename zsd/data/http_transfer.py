"""An HTTP transfer that retries, and resumes with range requests."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import requests
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from zsd.utils.errors import InputError

logger = logging.getLogger(__name__)

_MAX_CONSECUTIVE_FAILURES = 4  # an attempt that extends the file resets the count
_TIMEOUT_SECONDS = 30  # without receiving data
_BACKOFF_SECONDS = 0.5  # multiplied by the number of consecutive failures
_RATE_LIMIT_BACKOFF_FACTOR = 10  # for status 429 without Retry-After
_MAX_RETRY_AFTER_SECONDS = 300
_RETRYABLE_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_CHUNK_BYTES = 1 << 16


def fetch_with_retries(
    url: str, partial_path: Path, final_path: Path, is_complete: Callable[[], bool]
) -> None:
    """Complete `partial_path` from `url`. An error names `final_path` for a manual download.

    `is_complete` verifies `partial_path` after a response that does not state the file's size.
    """
    partial_path.touch()
    max_size = partial_path.stat().st_size
    failure_count = 0
    while True:
        try:
            _fetch_remaining_bytes(url, partial_path, is_complete)
            return
        except requests.RequestException as error:
            size = partial_path.stat().st_size
            if size > max_size:
                max_size = size
                failure_count = 0
            else:
                failure_count += 1
            delay = _compute_retry_delay(error.response, failure_count)
            cause = str(error)
            is_delay_too_long = delay > _MAX_RETRY_AFTER_SECONDS
            if is_delay_too_long:
                cause += f"; the server accepts a retry in {delay:.0f} seconds"
            is_exhausted = failure_count == _MAX_CONSECUTIVE_FAILURES
            if is_delay_too_long or is_exhausted or not _is_retryable(error.response):
                raise InputError(
                    f"{url}: download failed ({cause}). Run again to resume, "
                    f"or download the file manually and save it as {final_path}"
                ) from None
            logger.info("%s: retrying in %.1f seconds (%s)", url, delay, cause)
            time.sleep(delay)


def _is_retryable(response: requests.Response | None) -> bool:
    """Return whether a request may succeed later. `response` is None after a connection error."""
    if response is None or response.status_code in _RETRYABLE_CLIENT_ERRORS:
        return True
    return response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR


def _compute_retry_delay(response: requests.Response | None, failure_count: int) -> float:
    """Return the seconds until the next attempt, from Retry-After or else by linear backoff."""
    backoff = _BACKOFF_SECONDS * failure_count
    if response is None:
        return backoff
    with suppress(InvalidHeader):
        return max(backoff, Retry().parse_retry_after(response.headers.get("Retry-After", "")))
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        return backoff * _RATE_LIMIT_BACKOFF_FACTOR
    return backoff


def _get_file_size(response: requests.Response) -> int | None:
    """Return the size of the whole file, if `response` states it."""
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        size = response.headers.get("Content-Range", "").rpartition("/")[2]
    else:
        size = response.headers.get("Content-Length", "")
    return int(size) if size.isdecimal() else None


def _fetch_remaining_bytes(url: str, partial_path: Path, is_complete: Callable[[], bool]) -> None:
    offset = partial_path.stat().st_size
    headers = {"Accept-Encoding": "identity"}
    if offset > 0:
        headers["Range"] = f"bytes={offset}-"
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # no bytes remain; the caller verifies the checksum
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            offset = 0  # the server sends the whole file
        total_size = _get_file_size(response)
        progress = tqdm(
            desc=partial_path.stem, initial=offset, total=total_size, unit="B", unit_scale=True
        )
        with partial_path.open("ab" if offset > 0 else "wb") as file, progress:
            for chunk in response.iter_content(_CHUNK_BYTES):
                progress.update(file.write(chunk))
    size = partial_path.stat().st_size
    if total_size is None and not is_complete():
        raise requests.ConnectionError(
            f"{size:,} bytes received, with a wrong checksum: truncated, or a different file"
        )
    if total_size is not None and size < total_size:
        raise requests.ConnectionError(f"{size:,} of {total_size:,} bytes received")

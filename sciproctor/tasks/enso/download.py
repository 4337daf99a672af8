"""Getting one reference file over HTTP, or one year of a field over OPeNDAP, checked and retried."""

import hashlib
import os
from collections.abc import Callable
from typing import TypeVar

import netCDF4
import numpy as np
import requests
import tenacity

from sciproctor.core.errors import InputError
from sciproctor.tasks.enso.fields import BadValues, read_field
from sciproctor.tasks.enso.netcdf import Unreadable
from sciproctor.tasks.enso.recipe import Field, Product
from sciproctor.tasks.enso.references import MAX_REFERENCE_BYTES

REFERENCES_URL = (
    "https://raw.githubusercontent.com/ylzhang2447/SciExam-ENSO-code/"
    "7af609e808b788952f75113b9c1f3f451d5b5471/dataset/grader_obs/"
)
OPENDAP_URL = "https://psl.noaa.gov/thredds/dodsC/Datasets/"

ATTEMPTS = 5
CONNECT_TIMEOUT_S = 15
READ_TIMEOUT_S = 300
ZERO_RUN = 32  # this many exact zeros in a row are a reply that the server gave up on, not a calm

T = TypeVar("T")


class DownloadFailed(Exception):
    """Trying again now would not help."""


class _Glitch(DownloadFailed):
    """Trying again may help."""


class Downloader:
    def __init__(self, first_wait_s: float = 2) -> None:
        self._first_wait_s = first_wait_s
        self._online = False

    def reference(self, name: str, sha256: str) -> bytes:
        address = _base("SCIPROCTOR_REFERENCES_URL", REFERENCES_URL) + name
        content = self._retrying(lambda: self._get(address))
        if hashlib.sha256(content).hexdigest() != sha256:
            raise DownloadFailed(f"{address} is not the official file, since its SHA-256 differs")
        return content

    def year(self, product: Product, year: int) -> Field:
        address = _base("SCIPROCTOR_OPENDAP_URL", OPENDAP_URL) + product.address.format(year=year)
        netCDF4.rc_set("HTTP.CONNECTTIMEOUT", str(CONNECT_TIMEOUT_S))
        netCDF4.rc_set("HTTP.TIMEOUT", str(READ_TIMEOUT_S))
        return self._retrying(lambda: self._read(address, product, year))

    def _read(self, address: str, product: Product, year: int) -> Field:
        self._get(address + ".dds")  # the netCDF library would not say what is wrong with an address
        try:
            piece = read_field(address, product, (year, year))
        except (Unreadable, BadValues) as error:
            raise _Glitch(str(error)) from None
        except InputError as error:
            raise DownloadFailed(str(error)) from None
        if _has_dead_stretch(piece):
            raise _Glitch(f"{address} sent zeros or values that do not vary for {year}")
        return piece

    def _get(self, address: str) -> bytes:
        try:
            with requests.get(address, stream=True, timeout=(CONNECT_TIMEOUT_S, READ_TIMEOUT_S)) as response:
                self._online = True
                if not response.ok:
                    passing = response.status_code in (408, 429) or response.status_code >= 500
                    raise (_Glitch if passing else DownloadFailed)(
                        f"{address} answered {response.status_code}"
                    )
                content = b""
                for chunk in response.iter_content(1 << 20):
                    content += chunk
                    if len(content) > MAX_REFERENCE_BYTES:
                        raise DownloadFailed(f"{address} is far larger than the file that it should be")
                return content
        except requests.RequestException as error:
            failure = _Glitch if self._online else DownloadFailed  # someone offline should hear so at once
            raise failure(f"cannot reach {address} ({type(error).__name__})") from None

    def _retrying(self, attempt: Callable[[], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Glitch),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(self._first_wait_s),
            reraise=True,
        )
        return retrying(attempt)


def _base(variable: str, default: str) -> str:
    address = os.environ.get(variable) or default
    if not address.startswith(("http://", "https://")):
        raise InputError(f"{variable} must be an http:// or https:// address, not {address!r}")
    return address.rstrip("/") + "/"


def _has_dead_stretch(piece: Field) -> bool:
    """Whether some map is flat, or a run of cells is exactly zero. For wind and current zero is in range."""
    maps = piece.values.reshape(-1, len(piece.lat) * len(piece.lon))
    flat = np.fmin.reduce(maps, axis=1) == np.fmax.reduce(maps, axis=1)
    edges = np.flatnonzero(np.diff(maps.ravel() == 0, prepend=False, append=False))
    return bool(flat.any() or (edges[1::2] - edges[::2] >= ZERO_RUN).any())

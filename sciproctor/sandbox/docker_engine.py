"""Reaching the Docker engine, and the image that sandboxes run in."""

import io
import json
import os
import socket
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

import docker
from urllib3.exceptions import HTTPError

from sciproctor.core.errors import SandboxError
from sciproctor.core.files import cache_dir, locked
from sciproctor.sandbox.runtime import (
    RECIPE,
    RUNTIME_TARGET,
    announce_build,
    last_lines,
    recipe_digest,
    wheel_folder,
)

DEFAULT_BASE = "python:3.11-slim-bookworm"
ENGINE_WAIT_S = 60
BUILD_SILENCE_S = 1800


@contextmanager
def engine(timeout_s: float = ENGINE_WAIT_S) -> Iterator[Any]:
    """The SDK's low-level client. Its errors become `SandboxError`."""
    try:
        with socket.socket(socket.AF_UNIX) as knock:  # the SDK leaks a socket that fails to connect
            knock.settimeout(timeout_s)
            knock.connect(engine_socket())
        with closing(docker.from_env(timeout=timeout_s)) as client:
            yield client.api
    except docker.errors.APIError as error:
        raise SandboxError(f"the Docker engine refused: {error.explanation or error}") from error
    except (docker.errors.DockerException, OSError, HTTPError) as error:
        raise SandboxError(f"the Docker engine does not answer: {_root_cause(error)}") from error


def engine_socket() -> str:
    """The path that DOCKER_HOST or the current Docker context names."""
    with closing(docker.from_env(version=docker.constants.DEFAULT_DOCKER_API_VERSION)) as unconnected:
        path = getattr(unconnected.api.get_adapter(unconnected.api.base_url), "socket_path", None)
    if path is None:
        raise SandboxError("the Docker engine must share this machine's files, through a unix:// socket")
    return str(path)


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)


def image_tag(api: Any) -> str:
    """The image, built first if need be. Its tag follows the recipe, so a changed recipe is built anew."""
    base = os.environ.get("SCIPROCTOR_DOCKER_BASE") or DEFAULT_BASE
    tag = "sciproctor-runtime:" + recipe_digest((RECIPE / "Dockerfile").read_text(), base)
    if not _exists(api, tag):
        with locked(cache_dir() / "image.lock"):
            if not _exists(api, tag):
                _build(api, tag, base)
    return tag


def image_versions(api: Any, tag: str) -> dict[str, str]:
    container = api.create_container(tag, ["true"], network_disabled=True)
    try:
        chunks, _ = api.get_archive(container, f"{RUNTIME_TARGET}/versions.json")
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            file = archive.extractfile("versions.json")
            assert file is not None
            return dict(json.load(file))
    finally:
        api.remove_container(container, force=True)


def _exists(api: Any, tag: str) -> bool:
    try:
        api.inspect_image(tag)
    except docker.errors.NotFound:
        return False
    return True


def _build(api: Any, tag: str, base: str) -> None:
    with tempfile.TemporaryFile() as context:
        _pack_recipe(context)
        announce_build("the sandbox's Docker image")
        log = ""
        for step in api.build(
            fileobj=context,
            custom_context=True,
            tag=tag,
            buildargs={"BASE": base},
            forcerm=True,
            rm=True,
            decode=True,
            timeout=BUILD_SILENCE_S,
        ):
            log += step.get("stream", "")
            if "error" in step:
                reason = last_lines(log + step["error"])
                raise SandboxError(
                    f"cannot build the sandbox's Docker image from {base}:\n{reason}\n"
                    "The first use needs an image registry and a package index. Without them, set "
                    "SCIPROCTOR_DOCKER_BASE and SCIPROCTOR_DOCKER_WHEELS, or use another --sandbox."
                )


def _pack_recipe(context: IO[bytes]) -> None:
    with tarfile.open(fileobj=context, mode="w", dereference=True) as archive:
        for name in ("Dockerfile", "install.py", "requirements.txt"):
            archive.add(RECIPE / name, name)
        if wheels := wheel_folder("SCIPROCTOR_DOCKER_WHEELS"):
            archive.add(wheels, "wheels", recursive=False)
            for wheel in sorted(wheels.glob("*.whl")):
                archive.add(wheel, f"wheels/{wheel.name}")
    context.seek(0)

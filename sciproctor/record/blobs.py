"""Large contents, each stored once under its hash."""

import hashlib
import re
from pathlib import Path

from sciproctor.core.errors import InputError, RecordError
from sciproctor.core.files import write_atomic


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()
        try:
            if not (self.folder / name).exists():
                self.folder.mkdir(exist_ok=True)
                write_atomic(self.folder / name, content)
        except OSError as error:
            raise RecordError(f"cannot write to {self.folder}: {error.strerror}") from error
        return name

    def get(self, name: str) -> bytes:
        if not re.fullmatch("[0-9a-f]{64}", name):
            raise InputError(f"the log of {self.folder.parent} names a blob {name!r:.80}, which is no hash")
        try:
            content = (self.folder / name).read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {self.folder / name}: {error.strerror}") from None
        if hashlib.sha256(content).hexdigest() != name:
            raise InputError(f"{self.folder / name} is damaged: its content does not match its name")
        return content

"""Runs inside the sandbox, so that the host never opens a path that the agent chose. Standalone.

Standard input holds `[tool, arguments]` as JSON. The answer is printed; a failure exits with status 1.
"""

import base64
import io
import json
import sys
from itertools import islice
from pathlib import Path

PAGE_CHARS = 25_000
LINE_CHARS = 2000
EDIT_BYTES = 16 << 20
IMAGE_PIXELS = 1500  # on the longer side; providers shrink or refuse larger ones


def read_file(path: Path, offset: int, limit: int) -> str:
    lines: list[str] = []
    size = 0
    with regular(path).open(encoding="utf-8", errors="replace") as file:
        for number, line in islice(enumerate(file, start=1), offset - 1, None):
            if "\0" in line:
                sys.exit(f"{path} is not a text file.")
            if len(lines) == limit or size > PAGE_CHARS:
                return "\n".join([*lines, f"[The file goes on; read from offset {number} for more.]"])
            shown = line.rstrip("\n")
            lines.append(f"{number}\t{shown[:LINE_CHARS]}{' [line cut]' if len(shown) > LINE_CHARS else ''}")
            size += len(lines[-1])
    return "\n".join(lines) or f"[{path} has no line {offset}.]"


def write_file(path: Path, content: str) -> str:
    data = content.encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return f"Wrote {len(data)} bytes to {path}."


def edit_file(path: Path, old: str, new: str) -> str:
    if regular(path).stat().st_size > EDIT_BYTES:
        sys.exit(f"{path} is too large to edit with this tool.")
    content = path.read_bytes()
    if (count := content.count(old.encode())) != 1:
        sys.exit(f"`old` occurs {count} times in {path}, and must occur exactly once. Nothing was changed.")
    path.write_bytes(content.replace(old.encode(), new.encode()))
    return f"Edited {path}."


def view_image(path: Path) -> str:
    from PIL import Image

    with Image.open(regular(path)) as image:
        image.thumbnail((IMAGE_PIXELS, IMAGE_PIXELS))
        colours = image.convert("RGBA")
    buffer = io.BytesIO()
    colours.save(buffer, "PNG")
    if buffer.tell() > 3 << 20:
        buffer = io.BytesIO()
        colours.quantize().save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def regular(path: Path) -> Path:
    if not path.is_file():
        sys.exit(f"{path} is not a regular file." if path.exists() else f"{path} does not exist.")
    return path


if __name__ == "__main__":
    tool, arguments = json.load(sys.stdin)
    try:
        answer = globals()[tool](Path(arguments.pop("path")).expanduser(), **arguments)
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(answer.encode(errors="replace"))

"""Papers that the operator adds to the workspace, each PDF with its text beside it."""

import io
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from sciproctor.core.errors import InputError
from sciproctor.core.units import format_size

FOLDER = "background/papers"
MAX_PAPER_BYTES = 50 << 20
MAX_PAPER_PAGES = 600


def paper_files(papers: Sequence[Path]) -> dict[str, bytes]:
    """The workspace files for these papers, by relative path."""
    files: dict[str, bytes] = {}
    for path in papers:
        content = _read(path)
        name = FOLDER + "/" + re.sub(r"[^\w.-]+", "_", path.name)
        added = {name: content}
        if path.suffix.lower() == ".pdf" or content.startswith(b"%PDF-"):
            added[f"{name}.txt"] = _extract_text(content, path).encode(errors="replace")
        if files.keys() & added.keys():
            raise InputError(f"two papers are named {path.name}; rename one")
        files |= added
    return files


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"the paper {path} is not a file")
    if path.stat().st_size > MAX_PAPER_BYTES:
        raise InputError(f"the paper {path} is larger than the limit of {format_size(MAX_PAPER_BYTES)}")
    return path.read_bytes()


def _extract_text(content: bytes, path: Path) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # it warns of every blemish that it copes with
    try:
        pages = pypdf.PdfReader(io.BytesIO(content)).pages
        texts = [page.extract_text() for page in pages] if len(pages) <= MAX_PAPER_PAGES else None
    except Exception as error:  # a damaged PDF raises many kinds besides pypdf's own
        raise InputError(f"cannot read the paper {path} as a PDF ({error})") from None
    if texts is None:
        raise InputError(f"the paper {path} has more than the limit of {MAX_PAPER_PAGES} pages")
    if not any(text.strip() for text in texts):
        raise InputError(
            f"the paper {path} has no text to extract; give a copy with a text layer, or its text"
        )
    return "\n\n".join(texts) + "\n"

"""Print a web page or PDF as text, a part at a time: `python - URL [OFFSET] < this file`.

It runs inside the sandbox, whose settings lead it through the web filter.
"""

import http.client
import io
import logging
import re
import sys
import urllib.error
import urllib.request
from html.parser import HTMLParser
from urllib.parse import quote, urljoin

PART_BYTES = 20_000
TIMEOUT_S = 600  # the filter and the tool give up first
USER_AGENT = "Mozilla/5.0 (compatible; research agent)"

_UNSEEN = {"script", "style", "svg", "template"}
_BLOCKS = {
    "p",
    "div",
    "br",
    "li",
    "tr",
    "pre",
    "title",
    "section",
    "article",
    "table",
    "dt",
    "dd",
    "blockquote",
}


class _PageText(HTMLParser):
    """Keeps headings, the addresses of links, the cells of tables and the TeX of formulas."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._url = url
        self._skipping: str | None = None
        self._link = ""
        self._preformatted = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if self._skipping:
            return
        if tag in _UNSEEN:
            self._skipping = tag
        elif tag == "math" and values.get("alttext"):
            self.pieces.append(f"${values['alttext']}$")
            self._skipping = tag
        elif tag == "a":
            self._link = self._address(values.get("href") or "")
        elif tag in ("td", "th"):
            self.pieces.append(" | ")
        elif re.fullmatch("h[1-6]", tag):
            self.pieces.append("\n\n" + "#" * int(tag[1]) + " ")
        elif tag in _BLOCKS:
            self.pieces.append("\n- " if tag == "li" else "\n")
            self._preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        if self._skipping:
            self._skipping = None if tag == self._skipping else self._skipping
        elif tag == "a" and self._link:
            self.pieces.append(f" <{self._link}>")
            self._link = ""
        elif (tag in _BLOCKS and tag not in ("li", "tr")) or re.fullmatch("h[1-6]", tag):
            self.pieces.append("\n")
            self._preformatted &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._skipping:
            self.pieces.append(data if self._preformatted else re.sub(r"\s+", " ", data))

    def _address(self, href: str) -> str:
        try:
            return (
                "" if href.startswith(("#", "javascript:", "data:")) or not href else urljoin(self._url, href)
            )
        except ValueError:
            return ""


def as_text(content: bytes, media_type: str, charset: str | None, url: str) -> str:
    if b"%PDF-" in content[:1024]:
        import pypdf

        logging.getLogger("pypdf").setLevel(logging.CRITICAL)
        pages = enumerate(pypdf.PdfReader(io.BytesIO(content)).pages, 1)
        return "\n\n".join(f"[page {number}]\n{page.extract_text()}" for number, page in pages)
    if content.startswith((b"CDF", b"\x89HDF")) and b"\0" in content[:1024]:
        return f"This is a netCDF file of {len(content):,} bytes. Download it with curl or Python."
    text = _decode(content, charset)
    if "html" not in media_type:
        return text
    page = _PageText(url)
    page.feed(text)
    page.close()
    return re.sub(r"\n\s*\n", "\n\n", "".join(page.pieces)).strip()


def _decode(content: bytes, charset: str | None) -> str:
    own = re.search(rb"""(?:charset|encoding)=["']?([\w-]+)""", content[:2048])
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        charset = "utf-16"
    try:
        return content.decode(charset or (own[1].decode() if own else "utf-8-sig"), errors="replace")
    except LookupError:
        return content.decode(errors="replace")


def part(text: str, offset: int) -> str:
    if offset and offset >= len(text):
        return f"[The text has only {len(text):,} characters.]"
    shown = text[offset : offset + PART_BYTES].encode(errors="replace")[:PART_BYTES].decode(errors="ignore")
    end = offset + len(shown)
    if end >= len(text):
        return shown
    return (
        f"{shown}\n\n[Characters {offset} to {end} of {len(text)}. For more, fetch again with offset {end}.]"
    )


def main(arguments: list[str]) -> int:
    if len(arguments) not in (1, 2) or not all(offset.isdecimal() for offset in arguments[1:]):
        print("Give an address and, optionally, an offset of 0 or more.")
        return 2
    url = arguments[0].strip()
    url = quote(url if "://" in url else f"https://{url}", safe="!#$%&'()*+,/:;=?@[]~|")
    if not url.lower().startswith(("http://", "https://")):
        print("Only http and https addresses can be fetched.")
        return 2
    try:
        request = urllib.request.Request(url, headers={"User-Agent": USER_AGENT})
        with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response:
            headers, content, url = response.headers, response.read(), response.url
    except urllib.error.HTTPError as error:
        page = as_text(error.read(), error.headers.get_content_type(), None, url)
        print(f"HTTP {error.code}: {page[:1000].strip()}")
        return 1
    except (OSError, ValueError, http.client.HTTPException) as error:
        print(f"Could not fetch it: {error}")
        return 1
    text = as_text(content, headers.get_content_type(), headers.get_content_charset(), url)
    sys.stdout.buffer.write(part(text, int(arguments[1]) if arguments[1:] else 0).encode() + b"\n")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

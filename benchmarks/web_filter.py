"""What the web filter adds to a 1 MB page, and how soon it refuses a bomb and a very long PDF.

Run from the checkout: python -m benchmarks.web_filter
"""

import asyncio
import gzip
import random
import resource
import ssl
import statistics
import sys
import time

import httpx

from sciproctor.proxy.web.filter import RULE_HEADER
from tests.proxy.web.corpus import PROSE, article, as_pdf, encoded
from tests.support.web import Page, Site, filtering, pdf

REPEATS = 30
PAGE_BYTES = 1_000_000


def journal_page(seed):
    """Prose with links, entities, accents, years and numbers. Each is new, so that each has to be stored."""
    rng = random.Random(seed)
    paragraphs = (
        f'<p class="text" id="p{i}">{PROSE}In El Niño years the <i>rate</i> is {rng.random():.3f} &plusmn; '
        f'{rng.random():.2f} (<a class="cite" href="#ref{i}">Study {rng.randrange(1970, 2025)}</a>).</p>\n'
        for i in range(PAGE_BYTES // 300)
    )
    return article(body="".join(paragraphs)[:PAGE_BYTES])


async def timed(request):
    start = time.perf_counter()
    response = await request
    return response, 1000 * (time.perf_counter() - start)


async def main():
    with Site() as site:
        trust = ssl.create_default_context(cadata=site.authority.certificate)
        async with (
            filtering(site.settings()) as proxy,
            httpx.AsyncClient(verify=trust, trust_env=False) as plain,
        ):
            await proxy.client.get("https://journal.example/")
            direct_ms, filtered_ms = [], []
            for seed in range(REPEATS):
                site.pages["journal.example/"] = Page(journal_page(seed).encode())
                name = {
                    "headers": {"Host": "journal.example"},
                    "extensions": {"sni_hostname": "journal.example"},
                }
                direct, ms = await timed(plain.get(f"https://127.0.0.1:{site.https_port}/", **name))
                direct_ms.append(ms)
                filtered, ms = await timed(proxy.client.get("https://journal.example/"))
                filtered_ms.append(ms)
                assert filtered.content == direct.content
            direct, filtered = statistics.median(direct_ms), statistics.median(filtered_ms)
            print(f"1 MB over HTTPS, median of {REPEATS}: {direct:.1f} ms direct, {filtered:.1f} filtered")
            print(f"added by the filter: {filtered - direct:.1f} ms (target: under 50)")

            site.pages["journal.example/10-GiB-bomb"] = encoded(gzip.compress(bytes(10 << 20)) * 1024, "gzip")
            site.pages["journal.example/5000-pages"] = as_pdf(pdf(*[PROSE] * 5000))
            site.pages["journal.example/30-pages"] = as_pdf(pdf(*[PROSE * 14] * 30))
            for path in ("10-GiB-bomb", "5000-pages", "30-pages"):
                await proxy.client.get("https://journal.example/")  # so that an inspector is waiting
                response, ms = await timed(proxy.client.get(f"https://journal.example/{path}"))
                print(f"{path}: {response.headers.get(RULE_HEADER, 'delivered')} in {ms:.0f} ms")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    print(f"peak memory of an inspector: {peak} MiB")


if __name__ == "__main__":
    asyncio.run(main())

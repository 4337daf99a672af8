"""Runs in the install sandbox, with py-rattler: `python fetch_conda.py PREFIX SPEC...`."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve  # type: ignore[import-not-found]


async def main(prefix: str, *specs: str) -> None:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge"
    cache = Path.home() / "conda"
    records = await solve(
        [channel], specs, gateway=Gateway(cache / "index"), virtual_packages=VirtualPackage.detect()
    )
    await install(records, prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down

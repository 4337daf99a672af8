"""The scan that keeps product names and real years out of an exam with the anonymised calendar."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from sciproctor.core.errors import InputError
from sciproctor.tasks.enso import netcdf

FORBIDDEN = (
    r"(?i)ersst|godas|hadisst|reanalysis|extended reconstructed|global ocean data assimilation",
    r"(?i)(?<![a-z])(?:ncep|ncar|noaa|ncei|esrl|psl)(?![a-z])",
    # 1980 to 2024, alone or as the start of 198001 or 19800115, but not inside a longer number.
    r"(?<!\d)(?<!\d\.)(?:19[89]\d|20[01]\d|202[0-4])(?:(?:0[1-9]|1[0-2])(?:[0-3]\d)?)?(?!\d)",
)


def refuse_leaks(texts: Mapping[str, str], data: Path) -> None:
    """Stop at the first leak in the texts, in their names, or in the data folder's names and metadata."""
    named = ((name, f"{name}\n{text}") for name, text in texts.items())
    for place, text in (*named, *_describe(data)):
        for pattern in FORBIDDEN:
            if leak := re.search(pattern, text):
                raise InputError(f"the anonymised calendar would be given away by {leak[0]!r} in {place}")


def _describe(data: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(data.iterdir()):
        words = [path.name]
        with netcdf.opened(str(path)) as file:
            words += [*file.dimensions, *file.variables]
            for holder in (file, *file.variables.values()):
                words += [f"{name} {value}" for name, value in vars(holder).items()]
            days = netcdf.read_days(file["time"], str(path))
        words += sorted({str(year) for year in days.astype("datetime64[Y]")})
        yield f"data/{path.name}", "\n".join(words)

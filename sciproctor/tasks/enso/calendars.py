"""The exam's years, and the two ways of naming them to an agent: as they are, or anonymised."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Dates = NDArray[np.datetime64]

FIRST_YEAR, LAST_YEAR = 1980, 2014  # what the agent is given
BASE_YEARS = (1981, 2010)  # of the climatology
LAST_HELD_OUT_YEAR = 2024


def steps(first_year: int, last_year: int, *, daily: bool = False) -> Dates:
    """Every month, or every day, of these years."""
    unit = "datetime64[D]" if daily else "datetime64[M]"
    return np.arange(f"{first_year}-01", f"{last_year + 1}-01", dtype=unit)


MONTHS = steps(FIRST_YEAR, LAST_YEAR)
REFERENCE_MONTHS = steps(FIRST_YEAR, LAST_HELD_OUT_YEAR)


@dataclass(frozen=True)
class Calendar:
    anonymized: bool
    shift_years: int
    """Added to the dates in the agent's files."""

    @property
    def first_year(self) -> int:
        """As the files have it."""
        return FIRST_YEAR + self.shift_years

    def year_label(self, year: int) -> str:
        """What the texts call a real year."""
        return f"Y{year - FIRST_YEAR + 1:03}" if self.anonymized else str(year)

    def month_label(self, month: int) -> str:
        """What the texts call a month of the record, counted from 0."""
        return f"{self.year_label(FIRST_YEAR + month // 12)}-{month % 12 + 1:02}"

    def shifted(self, dates: Dates) -> Dates:
        months = dates.astype("datetime64[M]")
        moved: Dates = months + np.timedelta64(12 * self.shift_years, "M") + (dates - months)
        return moved


REAL = Calendar(anonymized=False, shift_years=0)
# 2224–2258 has its leap years in the same places as 1980–2014, and still fits `datetime64[ns]`.
ANONYMIZED = Calendar(anonymized=True, shift_years=244)

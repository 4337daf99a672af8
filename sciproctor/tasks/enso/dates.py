"""The month that a cell of the agent's table names."""

import re
from datetime import date, timedelta

from sciproctor.tasks.enso.calendars import Calendar

MAX_DATE_CHARACTERS = 64

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_TIME_OF_DAY = re.compile(
    r"[t ,]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)? ?(?:z|utc|gmt)?(?:[-+]\d\d:?\d*)?$"
)
_SPREADSHEET_EPOCH, _UNIX_EPOCH = date(1899, 12, 30), date(1970, 1, 1)

YearMonth = tuple[int, int]


def readings(cell: str, calendar: Calendar) -> list[int]:
    """The one or two months that `cell` can mean, counted from the record's first; none if it is no date."""
    text = _TIME_OF_DAY.sub("", _WEEKDAY.sub("", cell.lower())) if len(cell) <= MAX_DATE_CHARACTERS else ""
    if not text.isascii():
        return []
    if label := re.fullmatch(r"y(\d{3})[-/ ](\d\d?)(?:[-/]\d\d?)?", text):
        found = [(calendar.first_year - 1 + int(label[1]), int(label[2]))] if calendar.anonymized else []
    elif re.fullmatch(r"\d+(?:\.\d+)?", text):
        found = _from_number(text)
    else:
        found = _from_parts(re.findall(r"\d+|[a-z]{3,}", text), calendar)
    return [12 * (year - calendar.first_year) + month - 1 for year, month in found if 1 <= month <= 12]


def _from_number(text: str) -> list[YearMonth]:
    whole, _, fraction = text.partition(".")
    if len(whole) == 4 and fraction:  # year.month, or a decimal year, which may have been rounded down
        decimal = (int(whole), int(12 * float("." + fraction) + 0.1) + 1)
        return [(int(whole), int(fraction.ljust(2, "0"))), decimal] if len(fraction) <= 2 else [decimal]
    if len(whole) <= 2 and len(fraction) == 4:
        return [(int(fraction), int(whole))]
    if len(whole) in (6, 8, 14):
        return [(int(whole[:4]), int(whole[4:6]))]
    if len(whole) == 5:
        return [(_SPREADSHEET_EPOCH + timedelta(days=int(whole))).timetuple()[:2]]
    if len(whole) in (9, 10, 12, 13):
        seconds = int(whole) // 1000 if len(whole) > 10 else int(whole)
        return [(_UNIX_EPOCH + timedelta(seconds=seconds)).timetuple()[:2]]
    return []


def _from_parts(parts: list[str], calendar: Calendar) -> list[YearMonth]:
    numbers = [part for part in parts if part.isdigit()]
    words = [part for part in parts if not part.isdigit()]
    if len(parts) not in (2, 3) or len(words) > 1:
        return []
    year = numbers.pop(0 if len(numbers[0]) == 4 else -1)
    if len(year) not in (2, 4) or any(len(number) > 2 for number in numbers):
        return []
    if words:
        months = [number for number, name in enumerate(_MONTH_NAMES, 1) if name.startswith(words[0])]
    else:
        months = [int(number) for number in (numbers[:1] if len(parts[0]) == 4 else numbers)]
    full_year = int(year) if len(year) == 4 else calendar.first_year + (int(year) - calendar.first_year) % 100
    return [(full_year, month) for month in months]

"""Dates and times of day, as loggers and spreadsheets write them, as keys to sort by."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cache
from itertools import pairwise

_DAY_SECONDS = 86400
_EPOCH = date(1970, 1, 1)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# The first three letters in German, Dutch, French, Spanish, Italian and Portuguese.
_OTHER_MONTHS = (
    "jän ene gen", "fév fev", "mär mrz mrt", "avr abr", "mai mei mag", "juin giu",
    "juil lug", "aoû ago", "set", "okt ott out", "", "dez déc dic",
)  # fmt: skip
_ORDERS = ("dmy", "mdy", "ymd")
_UNREADABLE_SHARE = 0.05
_LONGEST = 64

_COMPACT = re.compile(
    r"^((?:19|20)\d\d)-?(\d\d)-?(\d\d)(?:[t_ -]?(\d\d)[-.:]?(\d\d)[-.:]?(\d\d))?(?=$|[.z+])"
)
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?):([0-5]\d)(?::([0-5]\d|60))?(?:[.,:](\d+))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt|[a-z]{1,3}[sd]t|[cew]et)?\s*(?:([-+])(\d\d?):?(\d\d)?)?"
)
# A weekday, a PLC's DT# prefix, an ordinal's ending, and what joins a date to a time.
_FILLER = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|^(?:dt?|tod)#|(?<=\d)(?:st|nd|rd|th|t)\b|\bat\b"
)
# A dotted date with a short year has two digits throughout, unlike the version 1.2.10.
_NUMERIC_DATE = re.compile(r"\d+([-/])\d+\1\d+|\d\d\.\d\d\.\d\d|(?=.*\d{4})\d+\. ?\d+\. ?\d+")
_MONTH_NAME = re.compile(
    r"jan(uary?|v)?|feb(ruary?)?|mar(ch|s|zo)?|apr(il)?|may|jun[ei]?|jul[yi]?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?"
)


def as_times(values: Sequence[str]) -> list[float] | None:
    """None unless nearly all are times. A blank or unreadable one sorts with the one before it."""
    days_of = cache(_days)
    moments: list[tuple[dict[str, int], float]] = []
    filled = unreadable = 0
    wraps = False
    for value in values:
        day, seconds = _split(value) if len(value) <= _LONGEST else ("?", None)
        days, has_year = days_of(day) if day or seconds is not None else ({}, True)
        moments.append((days, seconds or 0.0))
        wraps |= bool(days) and not has_year
        if value.strip():
            filled += 1
            unreadable += not days
            if unreadable > 5 + 2 * _UNREADABLE_SHARE * filled:
                return None
    readable = {order: sum(order in days for days, _ in moments) for order in _ORDERS}
    most = max(readable.values())
    if not most or filled - most > max(filled >= 10, _UNREADABLE_SHARE * filled):
        return None
    readings = {order: _keys(moments, order) for order in _ORDERS if readable[order] == most}
    for direction in (1, -1):
        for keys in readings.values():
            if all(direction * (later - earlier) >= 0 for earlier, later in pairwise(keys)):
                return keys
    # A two-digit year seldom comes first, so that reading alone makes no doubt.
    likely = [keys for order, keys in readings.items() if order != "ymd"] or [readings["ymd"]]
    if wraps or likely[0] != likely[-1]:
        return [float(position) for position in range(len(values))]
    return likely[0]


def _keys(moments: list[tuple[dict[str, int], float]], order: str) -> list[float]:
    keys = [days[order] * _DAY_SECONDS + at if order in days else None for days, at in moments]
    latest = next(key for key in keys if key is not None)
    return [latest := latest if key is None else key for key in keys]


def _split(value: str) -> tuple[str, float | None]:
    """The text of the date, and the seconds after that date's midnight in UTC."""
    text = value.strip().lower()
    if compact := _COMPACT.match(text):
        parts = compact.groups("00")
        text = f"{'-'.join(parts[:3])} {':'.join(parts[3:])}{text[compact.end() :]}"
    clock = _CLOCK.search(text)
    if not clock:
        return text, None
    hour, minute, second, fraction, half, sign, zone_hour, zone_minute = clock.groups("")
    if fraction and not second:  # Excel shows a time with fractions as 05:07.3
        hour, minute, second = "0", hour, minute
    if int(hour) > 24:
        return text, None
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    zone = (int(zone_hour or 0) * 60 + int(zone_minute or 0)) * (-1 if sign == "-" else 1)
    seconds = (hours * 60 + int(minute) - zone) * 60 + float(f"{second or 0}.{fraction}")
    return f"{text[: clock.start()]} {text[clock.end() :]}", seconds


def _days(text: str) -> tuple[dict[str, int], bool]:
    """The day's number under each order that can read it, and whether its year is given."""
    text = _FILLER.sub("", text.replace("_", " ")).strip(" ,-")
    if not text:
        return dict.fromkeys(_ORDERS, 0), False
    for english, others in zip(_MONTHS, _OTHER_MONTHS, strict=True):
        for other in others.split():
            text = re.sub(rf"\b{other}[^\W\d]*\.?", english, text) if other in text else text
    numbers, words = re.findall(r"\d+", text), re.findall(r"[^\d\s,./-]+", text)
    if _NUMERIC_DATE.fullmatch(text):
        fields = {order: "ymd" if len(numbers[0]) == 4 else order for order in _ORDERS}
        days = {order: _day(**dict(zip(fields[order], numbers, strict=True))) for order in _ORDERS}
    elif len(words) == 1 and _MONTH_NAME.fullmatch(words[0]) and len(numbers) in (1, 2):
        day, year = sorted([*numbers, "2000"][:2], key=len)  # a leap year, for syslog's Feb 29
        days = dict.fromkeys(_ORDERS, _day(year, str(_MONTHS.index(words[0][:3]) + 1), day))
    else:
        days = {}
    return {order: day for order, day in days.items() if day is not None}, len(numbers) > 1


def _day(y: str, m: str, d: str) -> int | None:
    if len(y) not in (2, 4) or len(m) > 2 or len(d) > 2:
        return None
    century = 0 if len(y) == 4 else 2000 if int(y) < 69 else 1900
    try:
        return (date(century + int(y), int(m), int(d)) - _EPOCH).days
    except ValueError:
        return None

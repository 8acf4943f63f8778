"""Exports that have a row for each value, as from Grafana, InfluxDB, Home Assistant and WinCC."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, product
from typing import cast

import numpy as np

from edge_decide.request.spelling import folded
from edge_decide_models.data.files.cells import is_number
from edge_decide_models.data.files.sheet import Cells, Sheet
from edge_decide_models.data.times import as_times

_NAMES = re.compile(
    r"series|entity id|field|var ?name|tag ?(name)?|name"
    r"|variable|metric|sensor|signal|parameter|channel|topic"
)
_VALUES = re.compile(r"(var ?)?value|state|val|reading")
_TIMES = re.compile(r"time ?(stamp|string)?|date ?time|last (changed|updated)|ts")
_QUALITY = re.compile("validity|quality")
_GOOD = re.compile("|1|192|good.*|ok|true|valid")
_OWNERS = re.compile(
    r"(measurement|device|host|machine|asset|station|location|site|node)( ?(id|name))?"
)


def positions(header: Sequence[str]) -> list[int] | None:
    """Of the columns that hold the name, the time and the value, if the header has all three."""
    found = [
        next((at for at, title in enumerate(header) if kind.fullmatch(folded(title))), None)
        for kind in (_NAMES, _TIMES, _VALUES)
    ]
    return None if None in found else cast(list[int], found)


def widened(sheet: Sheet) -> tuple[list[str], list[Cells]]:
    """A column for each name, and a row for each time. A value holds until its next one."""
    places = positions(sheet.names)
    assert places
    quality = next((at for at, n in enumerate(sheet.names) if _QUALITY.fullmatch(folded(n))), None)
    rows = []
    for row in chain.from_iterable(sheet.blocks()):
        if row.cell(places[0]).startswith("$RT_"):
            sheet.noted["skipped as WinCC's own marks"].append(row.line)
        elif row.cell(places[0]):
            rows.append(row)
    owners = _owners(sheet.names, rows, places)
    entries = [
        (
            ".".join(filter(None, map(row.cell, (*owners[row.cell(places[0])], places[0])))),
            row.cell(places[1]),
            row.cell(places[2]) if _GOOD.fullmatch(row.cell(quality).lower()) else "null",
            row.line,
        )
        for row in rows
    ]
    names = list(dict.fromkeys(name for name, *_ in entries))
    stamps = list(dict.fromkeys(time for _, time, *_ in entries))
    is_numeric = all(map(is_number, stamps))
    times = [float(each.replace(",", ".")) for each in stamps] if is_numeric else as_times(stamps)
    if not times:
        raise sheet.refusal(sheet.header.line, "the times cannot be read. Write them in ISO 8601")
    seconds = dict(zip(stamps, times, strict=True))
    entries.sort(key=lambda entry: seconds[entry[1]])
    rows, latest = [], dict[str, str]()
    for group in _moments(entries, seconds):
        latest |= {name: value for name, _, value, _ in group}
        _, time, _, line = group[0]
        if len(group) < len(names):
            sheet.noted["read with the last value of what was not logged then"].append(line)
        if len(latest) == len(names):
            cells = [time, *map(latest.__getitem__, names)]
            rows.append(Cells(line, line, cells, len(cells)))
        else:
            sheet.noted["skipped, since not everything had a value yet"].append(line)
    sheet.noted["read as one row for each time"] = [row.line for row in rows] or [sheet.header.line]
    return ["time", *_short(names)], rows


def _owners(
    header: Sequence[str], rows: Sequence[Cells], places: Sequence[int]
) -> dict[str, list[int]]:
    """For each name, the columns that tell apart several sensors of that name."""
    columns = [at for at, title in enumerate(header) if _OWNERS.fullmatch(folded(title))]
    seen = defaultdict[tuple[str, int], set[str]](set)
    for row, at in product(rows, columns):
        seen[row.cell(places[0]), at].add(row.cell(at))
    names = {row.cell(places[0]) for row in rows}
    return {name: [at for at in columns if len(seen[name, at]) > 1] for name in names}


_Entry = tuple[str, str, str, int]


def _moments(entries: Sequence[_Entry], seconds: Mapping[str, float]) -> Iterator[list[_Entry]]:
    """Values that are logged together are often stamped a little apart."""
    by_name = defaultdict(list)
    for name, time, *_ in entries:
        by_name[name].append(seconds[time])
    steps = [np.median(np.diff(times)) for times in by_name.values() if len(times) > 1]
    near, group, names = min(steps, default=0) / 3, list[_Entry](), set[str]()
    for entry in entries:
        if group and (entry[0] in names or seconds[entry[1]] - seconds[group[0][1]] > near):
            yield group
            group, names = [], set()
        group.append(entry)
        names.add(entry[0])
    yield from filter(None, [group])


def _short(names: list[str]) -> list[str]:
    """Without Home Assistant's domains, as in sensor.level, unless two would then be the same."""
    short = [
        re.sub(r"^(binary_sensor|sensor|switch|select|number|input_[a-z]+)\.", "", n) for n in names
    ]
    return short if len(set(short)) == len(names) else names

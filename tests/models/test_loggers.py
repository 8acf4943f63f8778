"""One log as each kind of logger would write it. All must read as the plain CSV does."""

import io
import json
import random
from datetime import datetime, timedelta

import openpyxl
import pytest

from edge_decide import DataError
from edge_decide_models.data.columns import ColumnChoices
from edge_decide_models.data.reading import read_log
from edge_decide_models.data.records import Source
from edge_decide_models.data.survey import survey

NAMES = ("coil", "lux", "draw", "job")


def _rows(rng):
    for at in range(400):
        coil, lux = round(rng.uniform(12, 48), 2), round(rng.uniform(1, 9), 1)
        job = "vent" if coil > 35 else "dim" if lux > 6 else "wait"
        time = datetime(2026, 10, 31, 23, 30) + timedelta(seconds=20 * at)
        yield time, coil, lux, rng.randrange(300, 2900, 10), job


ROWS = list(_rows(random.Random(0)))


def table(header="time,coil,lux,draw,job", line="{0},{1},{2},{3},{4}", rows=ROWS):
    lines = (line.format(*row, n=n, ms=700 + 250 * n, s=n / 4) for n, row in enumerate(rows))
    return "".join(f"{each}\r\n" for each in (header, *lines) if each)


def with_lines(text, *more):
    """Each is put in after another 90 lines."""
    lines = text.splitlines(keepends=True)
    for at, line in enumerate(more, 1):
        lines.insert(90 * at, line)
    return "".join(lines)


def failing(value, column=1):
    row = ["2026-11-01 00:00:10", 20.5, 3.5, 800, "wait"]
    row[column] = value
    return with_lines(table(), *[",".join(map(str, row)) + "\r\n"] * 3)


def long_form(header, line):
    lines = (
        line.format(name=name, time=row[0], value=row[at])
        for at, name in enumerate(NAMES, 1)
        for row in ROWS
    )
    return "\n".join([header, *lines, ""])


def toa5(rows):
    header = '"TOA5","Roof","CR300","7","Std.10","CPU:a.CR300","99","Fast"\r\n'
    header += '"TIMESTAMP","RECORD","coil","lux","draw","job"\r\n"TS","RN","C","klx","W",""\r\n'
    return table(f'{header}"","","Avg","Max","Avg","Smp"', '"{0}",{n},{1},{2},{3},"{4}"', rows)


def labview(rows):
    segment = "Channels\t4\r\nSamples\t1\t1\t1\t1\r\n***End_of_Header***\r\n"
    return table(
        f"{segment}X_Value\tcoil\tlux\tdraw\tjob\tComment", "{s}\t{1}\t{2}\t{3}\t{4}", rows
    )


def workbook(rows=(["Roof unit, October"], [], ["time", *NAMES], *ROWS)):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


OBJECTS = [dict(zip(("time", *NAMES), (str(row[0]), *row[1:]), strict=True)) for row in ROWS]
LINES = "".join(json.dumps(each) + "\n" for each in OBJECTS)
LVM = "LabVIEW Measurement\t\r\nSeparator\tTab\r\n***End_of_Header***\t\r\n\t\r\n"
BANNER = "rst:0xc (SW_CPU_RESET),boot:0x8 (SPI_FAST_FLASH_BOOT)\r\nentry 0x403c98d4\r\n"
BOARD = table("millis,coil,lux,draw,job", "{ms},{1},{2},{3},{4}")
GERMAN = table("Zeit;coil;lux;draw;job\r\n;°C;klx;W;", "{0:%d/%m/%Y %X};{1};{2};{3};{4}")
FILES = {
    "monitor.txt": "09:00:00.001 -> " + table("coil,lux,draw,job", "{0:%X}.250 -> {1},{2},{3},{4}"),
    "plotter.txt": table("", "coil:{1} lux:{2} draw:{3} job:{4}"),
    "platformio.txt": table("", "{0:%X}.250 > coil:{1},lux:{2},draw:{3},job:{4}"),
    "esp-idf.log": table("", "I ({ms}) main: time={0:%X},coil={1},lux={2},draw={3},job={4}"),
    "lines.log": LINES,
    "cut number.csv": table("job,coil,lux,draw", "{4},{1},{2},{3}") + "wait,20.5,3.5,8",
    "word with a digit.csv": failing("Err2"),
    "boot noise.log": b"\xfe\x8c\x03l\xe0\r\n" + BOARD.encode(),
    "reboots.log": BANNER + with_lines(BOARD, BANNER, BANNER + "millis,coil,lux,draw,job\r\n"),
    "aligned.txt": table("   ms  coil  lux  draw  job", "{ms:7} {1:6} {2:5} {3:6} {4:>6}"),
    "excel.csv": GERMAN.replace(".", ",").encode("cp1252"),
    "unicode text.txt": table().replace(",", "\t").encode("utf-16"),
    "book.xlsx": workbook(),
    "month names.csv": table()
    .replace("2026-10-31", "31-Okt-2026")
    .replace("2026-11-01", "01-Nov-2026"),
    "split clock.csv": table(
        "year,month,day,hour,minute,second,coil,lux,draw,job",
        "{0.year},{0.month},{0.day},{0.hour},{0.minute},{0.second},{1},{2},{3},{4}",
    ),
    "cut label.csv": table() + "2026-11-01 02:00:00,20.5,3.5,800,wa",
    "cut line.csv": with_lines(table(), "2026-11-01 00:00:10,20.5,3\r\n"),
    "power loss.csv": with_lines(table(), "2026-11-01 00:00:10,2" + "\0" * 300),
    "punctuation.csv": table().replace("vent\r", "Vent.\r", 5),
    "joined.dat": toa5(ROWS[:150]) + toa5(ROWS[150:]),
    "segments.lvm": LVM + labview(ROWS[:200]) + "\t\r\n" + labview(ROWS[200:]),
    "series.csv": long_form("Series;Time;Value", "{name};{time};{value}"),
    "history.csv": long_form("entity_id,state,last_changed", "sensor.{name},{value},{time}"),
    "array.json": json.dumps(OBJECTS, indent=1),
    "cut.jsonl": LINES + LINES[:40],
    "word.jsonl": with_lines(LINES, json.dumps(OBJECTS[0] | {"lux": "unavailable"}) + "\n"),
    "whole word.csv": failing("Comm Fail", 3),
    **{
        f"{code}.csv": failing(code)
        for code in (-9999, -99.9, -127, 3276.7, -273.15, "Bad Input", "OVER")
    },
}


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    notes = []
    log = read_log([Source(path, label="job")], notes.append)
    found = survey(log, None, ColumnChoices(), notes.append)
    columns = {name: list(column.values) for name, column in found.columns.items()}
    return columns, found.log.labels.tolist(), notes


@pytest.mark.parametrize("name", FILES)
def test_it_reads_as_the_plain_file(tmp_path, name):
    columns, labels, _ = read(tmp_path / name, FILES[name])
    assert columns == {key: [row[at] for row in ROWS] for at, key in enumerate(NAMES[:3], 1)}
    assert labels == [row[4] for row in ROWS]


@pytest.mark.parametrize("value", [-9999, "OVER"])
def test_skipped_rows_are_counted_aloud(tmp_path, value):
    *_, notes = read(tmp_path / "log.csv", failing(value))
    assert [note for note in notes if "3 rows" in note and "coil" in note]


def test_two_sensors_of_one_name_stay_apart_and_a_bad_quality_is_a_failure(tmp_path):
    lines = ["device,name,time,value,quality"]
    for at, (time, coil, lux, _, job) in enumerate(ROWS):
        lines += [f"oil,temp,{time},{coil},Good", f"rig,job,{time},{job},Good"]
        lines.append(f"air,temp,{time},{lux},Good" if at else f"air,temp,{time},0,Bad")
    columns, *_ = read(tmp_path / "long.csv", "\n".join([*lines, ""]))
    assert columns == {"oil.temp": [r[1] for r in ROWS[1:]], "air.temp": [r[2] for r in ROWS[1:]]}


def test_a_workbook_of_texts_keeps_their_decimal_commas(tmp_path):
    texts = [
        (f"{row[1]}".replace(".", ","), f"{row[3]:,}".replace(",", "."), row[4]) for row in ROWS
    ]
    columns, *_ = read(tmp_path / "book.xlsx", workbook([("coil", "draw", "job"), *texts]))
    assert columns == {"coil": [row[1] for row in ROWS], "draw": [row[3] for row in ROWS]}


def test_a_damaged_workbook_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"book\.xlsx"):
        read(tmp_path / "book.xlsx", workbook()[:2000])

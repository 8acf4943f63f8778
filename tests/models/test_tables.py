import csv
import io
from datetime import datetime, timedelta

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from edge_decide import limits
from edge_decide.errors import DataError
from edge_decide_models.data.files.table import read_table
from edge_decide_models.data.times import as_times

PLAIN = [("ok", {"temp": 21.5, "rpm": 900.0}), ("hot", {"temp": 80.25, "rpm": 1450.0})]


def read(text, label="state", **options):
    return read_table(io.StringIO(text, newline=""), "log.csv", label, **options)


def labelled(table):
    return [(label, table.values_at(at)) for at, label in enumerate(table.labels) if label]


def column(cells, **options):
    text = "x;state\n" + "".join(f"{cell};ok\n" for cell in cells)
    return [values.get("x", "blank") for _, values in labelled(read(text, **options))]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("temp,rpm,state\n21.5,900,ok\n80.25,1450,hot", None),
        ("temp\trpm\t State \r21.5\t900\tok\r80.25\t1450\thot\r", None),
        ('temp| rpm| state\r\n21.5| "900"| ok\r\n\r\n||\r\n80.25| 1450| hot\r\n', None),
        ("temp,,rpm,state,,\n21.5,,900,ok,\n80.25,,1450,hot,,,\n", None),
        ("sep=;\ntemp;rpm;state\n21,5;900;ok\n80,25;1.450;hot\n", "decimal comma: 2 cells"),
        ('temp,rpm,state\n21.5,900,ok\n80.25,"1,450",hot\n', "thousands separators: 1 cell"),
        ('"Pump\nState,on\n\ntemp,rpm,state\n21.5,900,ok\n80.25,1450,hot\n', "header: 2 lines"),
        ("# temp,rpm,state\n21.5,900,ok\n80.25,1450,hot\n", "without its #"),
        ("# has temp,rpm,state\ntemp,rpm,state\n21.5,900,ok\n80.25,1450,hot\n", "above"),
        ('temp,rpm,state\n21.5,900,ok\n# a,"b,c\n#x\n80.25,1450,hot\n', "comments: 2 lines"),
        ("temp,rpm,state\n°C,1/min,-\n21.5,900,ok\n80.25,1450,hot\n", "units: 1 line"),
        (
            "temp,rpm,state\nC,,\n21.5,900,ok\nRestart\n\ufefftemp,rpm,state\nC,,\n80.25,1450,hot\n",
            "repeated header: 1 line, starting at line 5",
        ),
        ("temp,rpm,state\n21.5 °C,900,ok\n80.25°C,1450,hot\n", "without the unit"),
        ("temp,rpm,state\n21.5,900,ok\n80.25,1450,hot\nTotal,007,\n2 rows\n,9\n", "footer"),
    ],
)
def test_layouts_read_alike_and_say_what_was_done(text, note):
    table = read(text)
    assert ([*table.columns], labelled(table)) == (["temp", "rpm"], PLAIN)
    assert any(note in line for line in table.notes) if note else not table.notes


@pytest.mark.parametrize(
    "text", [",x,state\n1,5,ok\n2,6,hot\n", '"x","state"\n"1",5,"ok"\n"2",6,"hot"\n']
)
def test_row_names_become_column_1(text):
    assert labelled(read(text)) == [
        ("ok", {"column 1": 1.0, "x": 5.0}),
        ("hot", {"column 1": 2.0, "x": 6.0}),
    ]


def test_records_know_their_first_physical_line():
    table = read('Title\n"the\ntext",Fault Code\n"a,\nb",x\n\n#3 pump,y\nc,\n', "fault_code")
    assert [*zip(table.lines, table.labels, map(table.values_at, range(3)), strict=True)] == [
        (4, "x", {"the\ntext": "a,\nb"}),
        (7, "y", {"the\ntext": "#3 pump"}),
        (8, "", {"the\ntext": "c"}),
    ]


def test_the_label_column_may_hold_its_own_name():
    table = read("Log\n24V rail,fault\n1,fault\n2,ok\n3,fault\n", "fault")
    assert table.labels == ["fault", "ok", "fault"]
    with pytest.raises(DataError, match="no column 'fault'"):
        read("temp,state,note\n1,ok,x\n2,fault,\n3,ok,y\n", "fault")


@pytest.mark.parametrize("end", ["2,3,ho", "2,3", "\0\0"])
def test_what_a_power_loss_cut_is_skipped_and_counted(end):
    table = read(f"x,y,state\n1,2,hot\n{end}")
    assert labelled(table) == [("hot", {"x": 1.0, "y": 2.0})]
    assert "1 line, starting at line 3" in table.notes[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "NaN", "#N/A", "#DIV/0!", "-", "ERR", "-inf", "1e999"], [1.0] + [None] * 7),
        (["\u22121,5", "", "1\u00a0234,5", "1.000", "2e3"], [-1.5, "blank", 1234.5, 1000.0, 2e3]),
        (["1.5 V", "300 mV", "2 kV"], [1.5, 0.3, 2000.0]),
        (["45%", "7.5 %"], [45.0, 7.5]),
        (["007.5", "012"], [7.5, 12.0]),
        (["nan", "NULL"], [None, None]),
        (["TRUE", "False"], ["true", "false"]),
        (['="007"', "'012", "113"], ["007", "012", "113"]),
        (["1234567890123456", "5"], None),
        (["217"] * 30 + ["E4"], None),
        (["none", "error"], None),
        (["192.168.100.200"], None),
        (["0x00", "0x00"], None),
    ],
)
def test_cells(cells, values):
    assert column(cells) == (values or cells)


def test_decimal_settles_an_ambiguous_column():
    assert column(["1,234"], decimal=",") == column(["1.234"], decimal=".") == [1.234]
    assert column(["1,234"], decimal=".") == [1234.0]
    assert labelled(read("x,state\n1.234,ok\n")) == [("ok", {"x": 1.234})]


def test_unwanted_columns_stay_raw():
    cells = ["1,234", "'5", "2", "oops", "TRUE"]
    assert column(cells, wanted=lambda name: False) == cells


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no rows"),
        ("Log\nx;Stat\n1;ok\n", "Line 2 has 'x', 'Stat'.*did you mean 'stat'"),
        ("x;state\n5;ok\n1,234;ok\n", "line 3: '1,234'.*--decimal"),
        ("x;state\n1.234;ok\n", "line 2: '1.234'.*--decimal"),
        ("x,state\n1.5,ok\n2,ok\n3..1,ok\n", "line 4: '3..1'.*--ignore 'x'"),
        ("x,state\n1.5 V,ok\n2 V,ok\n300 mA,ok\n", "line 4: '300 mA'"),
        ("x;state\n1,5;ok\n2,5;ok\n3.5;ok\n", "line 4: '3.5'"),
        ("x,x,state\n1,2,ok\n", "line 1: more than one column is named 'x'"),
        ("x,state\n1,ok\n1,5,ok\n", "line 3: the row has 3 cells; the header has 2"),
        ("x,state\n21,5,ok\n22,5,ok\n", "line 2: the row has 3 cells"),
        ("x,state,note\n1,ok,\n2,ok,\n1,5,ok,\n", "line 4: the row has 4 cells"),
        ("x,y,state\n1,2\n1,2,ok\n", "line 2: the row has 2 cells"),
        ("x,y,state\na,b,ok\ny,x,state\nb,a,ok\n", "line 3: the columns change"),
        ('x,state\n"a,ok\nb,ok\n', "line 2: a quote is not closed"),
        ('x,state\n"a,ok\n"b",ok\n', "line 2: a quote is not closed"),
        pytest.param(f"x,state\n{'a' * (limits.TEXT_CHARACTERS + 1)},ok", "2: .*limit", id="long"),
        pytest.param(f"x,state\n{'a' * 200_000},ok", "line 2: .*limit", id="longer"),
    ],
)
def test_refusals_name_the_place_and_the_cause(text, message):
    with pytest.raises(DataError, match=rf"^log\.csv.*{message}") as caught:
        read(text)
    assert caught.value.code == "bad_data"


WORDS = st.text('ab é,;|\t"\n', max_size=8).map(lambda text: f"w{text}w")
NUMBERS = st.integers(-(10**8), 10**8).map(lambda hundredths: hundredths / 100)


@seed(1)
@settings(deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(WORDS, NUMBERS, st.sampled_from(["ok", "too hot"])), min_size=1),
    order=st.permutations(range(3)),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    title=st.sampled_from(["", "Pump log\n\n", "# firmware 2\n"]),
)
def test_any_dialect_reads_back_the_same(rows, order, separator, ending, quoting, marks, title):
    file = io.StringIO(newline="")
    file.write(title)
    writer = csv.writer(file, delimiter=separator, lineterminator=ending, quoting=quoting)
    local = str.maketrans(",.", marks)
    spelled = [(text, f"{x:,.2f}".translate(local), label) for text, x, label in rows]
    writer.writerows([row[at] for at in order] for row in [("text", "x", "state"), *spelled])
    expected = [(label, {"text": text, "x": x}) for text, x, label in rows]
    assert labelled(read(file.getvalue())) == expected


PIECES = st.sampled_from([*",,;\t\n\n\r\"#' 10.-e%\ufeff", "state", "x,state\n", "sep=", "nan"])


@seed(2)
@settings(max_examples=500, deadline=None, database=None)
@given(st.lists(PIECES | st.text(max_size=2), max_size=30).map("".join))
def test_any_text_gives_a_table_or_a_data_error(text):
    as_times(text.split(","))
    try:
        table = read(text)
    except DataError:
        return
    assert all(len(each.numbers) == len(table.lines) for each in table.columns.values())


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M+01:00",
        "%Y/%m/%d %H:%M",
        "%Y%m%d_%H%M%S",
        "DT#%Y-%m-%d-%H:%M:%S",
        "%d.%m.%Y %H:%M",
        "%d.%m.%y %H:%M:%S,250",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%b %d, %Y, %I:%M:%S %p",
        "%a %b %d %H:%M:%S UTC %Y",
    ],
)
def test_times_keep_their_distances(spelling):
    hours = [12, 0, 1000, 13, 50]
    texts = [(datetime(2026, 12, 30) + timedelta(hours=h)).strftime(spelling) for h in hours]
    keys = as_times(texts)
    assert [(key - keys[1]) / 3600 for key in keys] == hours


@pytest.mark.parametrize(
    ("texts", "order"),
    [
        (["Dec 31, 2026", "1 January 2026", "31-Mar-26"], [1, 2, 0]),
        (["2026-01-01T12:00+05:00", "2026-01-01T08:00Z", "2026-01-01T02:00-05:30"], [0, 2, 1]),
        (["01/03/2026", "02/02/2026", "01/02/2026"], [2, 1, 0]),
        (["03/01/2026", "02/02/2026", "02/01/2026"], [2, 1, 0]),
        (["05/05/2026", "01/02/2026", "07/08/2026"], [0, 1, 2]),
        (["23:59:58", "23:59:59", "00:00:00"], [0, 1, 2]),
        (["14:05:07", "14:05:06", "9:00"], [2, 1, 0]),
        (["2026-02-01", "", "2026-01-01"], [2, 0, 1]),
    ],
)
def test_time_order(texts, order):
    assert sorted(range(len(texts)), key=as_times(texts).__getitem__) == order


@pytest.mark.parametrize(
    "texts", [[], [""], ["1.2.10"], ["21.5"], ["may"], ["10.0.0.1"], ["trip at 14:05"], ["E4"] * 99]
)
def test_other_texts_are_not_times(texts):
    assert as_times(texts) is None


@pytest.mark.parametrize("cell", ["a", '"' + "a" * 99 + "\n"], ids=["one line", "many lines"])
def test_a_huge_cell_is_refused_before_it_is_read(cell):
    file = io.StringIO(f"x,state\n1,ok\n{cell}" + cell.lstrip('"') * (30_000_000 // len(cell)))
    with pytest.raises(DataError, match=r"line 3: .*limit"):
        read_table(file, "log.csv", "state")
    assert file.tell() < 5_000_000

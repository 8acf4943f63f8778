import math
import random

import pytest

from edge_decide import DataError
from edge_decide.request.menu import complete
from edge_decide.request.request import parse_question, parse_situation
from edge_decide_models.data.columns import ColumnChoices
from edge_decide_models.data.log import Log
from edge_decide_models.data.rows import Row
from edge_decide_models.data.splits import split
from edge_decide_models.data.survey import survey

MENU = complete(parse_question({"options": list("abc")}), None)
CODES = dict(enumerate(random.Random(0).choices("abc", k=40), start=100))


def surveyed(make, rows=400, **wishes):
    """`make(n, rng)` gives a situation and its label."""
    rng = random.Random(0)
    made = [make(n, rng) for n in range(rows)]
    log = [Row(f"line {n}", parse_situation(s), MENU, label) for n, (s, label) in enumerate(made)]
    return survey(
        Log.of(log), None, ColumnChoices(**{k: frozenset(v) for k, v in wishes.items()}), print
    )


def beside_a_reading(name, value):
    def make(n, rng):
        reading = rng.uniform(0, 3)
        return {"reading": reading, name: value(n, rng)}, "abc"[int(reading)]

    return make


COLUMNS = [
    ("when", lambda n, _: f"31.12.2026 {n // 60:02}:{n % 60:02}", "ignored: a timestamp"),
    ("logged", lambda n, _: 1_798_000_000 + n // 2, "ignored: a timestamp"),
    ("time", lambda _, rng: 46_000 + rng.random(), "ignored: a timestamp"),
    ("millis", lambda n, _: 250 * (n % 150), "ignored: a timestamp"),
    ("k", lambda n, _: n + 1, "ignored: a row number"),
    ("event id", lambda _, rng: rng.randrange(10**9), "ignored: a row number"),
    ("odometer", lambda n, rng: n * 3 + rng.randrange(2), "ignored: a counter"),
    ("at", lambda n, _: 1_798 * 10**15 + n // 2 * 10**6, "ignored: a timestamp"),
    *((name, lambda n, _: n % 150, "ignored: a timestamp") for name in ("ts", "ticks", "seconds")),
    ("ts" * 40 + "x", lambda _, rng: rng.random(), "quantity"),
    ("tool wear", lambda n, _: n % 200, "quantity"),
    ("battery", lambda n, _: 100 - n / 5, "quantity"),
    ("cycle time ms", lambda _, rng: rng.randint(40_000, 60_000), "quantity"),
    ("dwell time s", lambda n, _: 2.5 + n // 50 % 2, "quantity"),
    ("distance to station", lambda _, rng: rng.randrange(3000), "quantity"),
    ("parts in bin", lambda _, rng: rng.randrange(12), "quantity"),
    ("ticket", lambda n, _: f"T-{n}", "ignored: an identifier"),
    ("cycle time", lambda _, rng: rng.uniform(4, 9), "quantity"),
    ("line pressure", lambda _, rng: rng.randrange(10**5), "quantity"),
    ("tank", lambda _, rng: rng.randrange(100), "quantity"),
    ("error", lambda _, rng: rng.randint(-3, 3), "quantity"),
    ("alarms", lambda _, rng: rng.sample([101, 217, 305], rng.randrange(3)), "name, 4 known"),
    ("amps", lambda _, rng: str(rng.randrange(900) / 10), "quantity"),
    ("bin", lambda _, rng: rng.randrange(12), "name"),
    ("pump", lambda _, rng: rng.randrange(4), "name"),
    ("sent", lambda _, rng: rng.choice(["007", "012", "100"]), "name"),
    ("shown", lambda _, rng: rng.choice([217, "E4", "none"]), "name"),
    ("door", lambda _, rng: rng.random() < 0.5, "name"),
    ("note", lambda _, rng: rng.choice(["it runs rough", "all seems well"]), "text"),
    ("spare", lambda *_: None, "ignored: it has no values"),
]


@pytest.mark.parametrize(("name", "value", "how"), COLUMNS, ids=[each[0] for each in COLUMNS])
def test_how_a_column_is_read(name, value, how):
    found = surveyed(beside_a_reading(name, value))
    assert found.readings[name].startswith(how)
    assert (found.head, len(found.rows)) == ("table", 400)


def test_the_labels_tell_a_code_from_an_amount_under_the_same_name():
    def code(_, rng):
        number = rng.choice(list(CODES))
        return {"x": number}, CODES[number]

    def amount(_, rng):
        number = rng.choice(list(CODES))
        return {"x": number}, "abc"[(number - 100) // 14]

    assert surveyed(code).readings["x"].startswith("name, 40 known")
    assert surveyed(amount).readings["x"] == "quantity, 100 to 139"
    assert surveyed(code, quantities=["x"]).readings["x"].startswith("quantity")
    assert surveyed(amount, names=["x"]).readings["x"].startswith("name")


def test_numbers_in_a_text_are_told_apart_by_the_word_before_them():
    def make(_, rng):
        text = f"alarm E{rng.randint(210, 219)}: bin {rng.randint(1, 9)} holds {rng.random()} kg"
        return text, rng.choice("abc")

    readings = surveyed(make).readings
    kinds = {key: how.split(",")[0] for key, how in readings.items()}
    assert kinds == {
        "situation": "text",
        "codes in the situation": "name",
        "'bin #' in the situation": "name",
        "'holds #' in the situation": "quantity",
    }
    assert (
        surveyed(make, quantities=["bin"]).readings["'bin #' in the situation"].startswith("quan")
    )


def test_the_time_into_a_cycle_is_a_reading():
    found = surveyed(lambda n, _: ({"elapsed": n % 60}, "abc"[n % 60 // 20]))
    assert found.readings == {"elapsed": "quantity, 0 to 59"}


def test_an_ignored_fact_stays_ignored_when_some_rows_are_strings():
    def make(n, _):
        return ({"note": "it runs rough", "fix": "done a"} if n else "it is hot"), "abc"[n % 3]

    found = surveyed(make, ignore=["fix"])
    assert (found.head, found.schema.situation["fix"].kind) == ("text", "ignored")


def test_held_out_rows_are_judged_by_the_names_and_ranges_of_the_others():
    found = surveyed(lambda n, _: ({"lot": f"L{n // 40}", "weight": n**4 / 2}, "abc"[n % 3]))
    reading = found.reader_of(range(320)).situation(found.rows[-1].situation)
    assert (reading.strange, reading.bad) == (["lot"], ["weight"])


def test_words_alone_get_the_text_head():
    words = ["it runs rough", "all seems well", "smoke is rising"]
    assert surveyed(lambda n, _: (words[n % 3], "abc"[n % 3])).head == "text"
    dated = surveyed(lambda n, _: ({"on": "2026-12-31", "note": words[n % 3]}, "abc"[n % 3]))
    assert (dated.head, dated.readings["on"]) == ("text", "ignored: a timestamp")


def test_use_and_ignore_choose_the_columns_and_a_misspelt_one_is_refused():
    make = beside_a_reading("row", lambda n, _: n)
    assert surveyed(make, use=["row"]).readings == {
        "row": "quantity, 0 to 399",
        "reading": "ignored: as asked",
    }
    with pytest.raises(DataError, match="no column is left"):
        surveyed(make, ignore=["reading"])
    for wish in ("use", "ignore", "names", "quantities"):
        with pytest.raises(DataError, match="did you mean 'reading'"):
            surveyed(make, **{wish: ["raeding"]})


LEAKS = {
    "a code": lambda label, _: {"a": 7, "b": 3, "c": 5}[label],
    "an amount": lambda label, rng: "abc".index(label) + rng.random() / 2,
    "a word": lambda label, _: f"did {label}",
}


@pytest.mark.parametrize("leak", LEAKS.values(), ids=LEAKS)
def test_a_column_that_gives_the_label_away_is_pointed_out(leak):
    def make(_, rng):
        label = rng.choice("abc")
        return {"noise": rng.random(), "outcome": leak(label, rng)}, label

    [warning] = surveyed(make).warnings
    assert warning.startswith("'outcome' alone gives the label away")


def test_rows_with_a_failed_reading_are_skipped_and_counted_unless_most_are(capsys):
    assert len(surveyed(beside_a_reading("m", lambda n, _: 1.5 if n % 8 else math.nan)).rows) == 350
    assert "skipped 50 rows with a null, NaN or infinite reading" in capsys.readouterr().out
    mostly = beside_a_reading("m", lambda n, _: None if n % 8 else 1.5)
    with pytest.raises(DataError, match="'m' has a null, NaN or infinite reading in 350"):
        surveyed(mostly)
    assert len(surveyed(mostly, ignore=["m"]).rows) == 400


def test_a_failure_code_does_not_stretch_the_range_and_another_wild_value_is_named(capsys):
    wild = {7: -999, 8: 65535, 9: 4000}
    found = surveyed(beside_a_reading("m", lambda n, rng: wild.get(n, rng.uniform(1, 2))))
    assert (found.schema.situation["m"].low > 1, found.schema.situation["m"].high) == (True, 4000)
    printed = capsys.readouterr().out
    assert "'m' is far from its other values in 1 row (first: line 9)" in printed
    assert "skipped 2 rows with a sensor's failure code" in printed


@pytest.mark.parametrize("failure", [-1, "ERR", "nan(ind)", "1.#INF"])
def test_a_few_failed_readings_leave_a_column_as_it_was(failure):
    found = surveyed(
        beside_a_reading("m", lambda n, rng: rng.uniform(0.1, 4) if n % 50 else failure)
    )
    field = found.schema.situation["m"]
    assert (field.kind, field.low > 0.1, len(found.rows)) == ("quantity", True, 392)


def test_a_state_may_be_called_err():
    found = surveyed(beside_a_reading("state", lambda n, rng: rng.choice(["RUN", "IDLE", "ERR"])))
    assert found.schema.situation["state"].names == ("err", "idle", "run")


def test_numbered_labels_make_no_column():
    menu = complete(parse_question({"options": ["0.0", "1.0"]}), None)
    rows = [Row("", parse_situation({"m": n % 7 / 3}), menu, f"{n % 2}.0") for n in range(40)]
    assert list(survey(Log.of(rows), None, ColumnChoices(), print).readings) == ["m"]


def folds_of(found, seed=0):
    return split(found, [hash(row.situation) for row in found.rows], seed).folds


def test_a_large_log_is_validated_on_its_latest_rows_whatever_the_order_of_the_file():
    def newest_first(n, rng):
        return {"time": 5000 - n, "reading": rng.random()}, rng.choice("abc")

    found = surveyed(newest_first, rows=3000)
    [held] = folds_of(found)
    assert {found.rows[at].place for at in held} == {f"line {n}" for n in range(600)}


def test_readings_that_drift_show_a_log_in_time_order():
    found = surveyed(lambda n, rng: ({"level": math.sin(n / 20)}, rng.choice("abc")))
    assert folds_of(found) == [list(range(start, start + 80)) for start in range(0, 400, 80)]


def test_other_rows_are_dealt_out_by_label_and_repeats_stay_together():
    found = surveyed(lambda n, _: (f"event {chr(97 + n // 20)}", "abc"[n // 100]), rows=300)
    folds = folds_of(found)
    assert sorted(at for fold in folds for at in fold) == list(range(300))
    for fold in folds:
        assert len({found.rows[at].situation for at in fold}) == len(fold) / 20 == 3
        assert {found.rows[at].label for at in fold} == set("abc")
    assert folds == folds_of(found) != folds_of(found, seed=1)

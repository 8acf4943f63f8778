"""Limits and rules, worked out exactly."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_decide.heads.rules.bounds import bounds_in
from edge_decide.heads.rules.quantities import quantities_in
from edge_decide.heads.rules.readings import readings_in
from edge_decide.heads.rules.units import unit_named
from support import run

pytestmark = pytest.mark.heavy
quick = settings(max_examples=150, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("text", "value", "unit"),
    [
        ("1,250 kg", "1.25", "t"),
        ("2,5 bar", "250", "kPa"),
        ("-40°F", "-40", "C"),
        ("minus 5 degrees C", "23", "F"),
        ("1 h 20 min", "80", "min"),
        ("6 ft 6 in", "78", "in"),
        ("half an hour", "30", "min"),
        ("two hundred and five litres", "205", "l"),
        ("36 km/h", "36", "kph"),
        ("10 metres per second", "36", "kph"),
        ("3 MW", "3000000000", "mW"),
        ("1e-05 m", "10", "um"),
    ],
)
def test_a_quantity_converts_exactly(text, value, unit):
    [found] = quantities_in(f"it reads {text} now")
    assert found.in_unit(unit_named(unit)) == Fraction(value)


def test_codes_are_no_numbers():
    assert not quantities_in("P-104, T3, CO2, PM2.5 and the 3rd of v1.2.3")


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("above 5", [5.1], [5]),
        ("at least 5", [5], [4.9]),
        ("no more than 5", [5], [5.1]),
        ("must not drop below 5", [5], [4.9]),
        ("5 or fewer", [5], [6]),
        ("5+", [5, 9], [4]),
        ("colder than -5", [-6], [-5]),
        ("faster than 5 s", [4], [6]),
        ("between 2 and 5", [2, 5], [1.9, 5.1]),
        ("2 kg-5 kg", [2, 5], [-1, 6]),
        ("0 to -15", [-15, 0], [1]),
        ("over 2, up to 5", [5], [2, 6]),
        ("2 to under 5", [2], [5]),
        ("outside 2-5", [1, 6], [2, 5]),
        ("under 2 or over 5", [1, 6], [2, 5]),
        ("450 g ± 3 g", [447, 453], [446, 454]),
        ("within 10% of 230 V", [207, 253], [206, 254]),
        ("inside ±50", [-50, 50], [-51]),
        ("greater than or equal to 80", [80, 90], [79]),
        ("equal to or less than 80", [70, 80], [81]),
        ("code != 5", [4], [5]),
        ("the cooler is warmer than 8", [12], [4]),
        ("no longer above 80", [80], [90]),
        ("not between 2 and 5", [1], [3]),
        ("outside air between 5 and 10", [7], [11]),
        ("between 22:00 and 06:00", ["23:00", "05:00"], ["12:00"]),
        ("over 1 000", [1001], [500]),
        ("below 0,500", [0.4], [2]),
        ("above \u201320", [-19], [-21]),
    ],
)
def test_a_bound_has_the_right_ends(text, inside, outside):
    [stated] = bounds_in(text)
    holds = [stated.bound.holds(*quantities_in(str(value))) for value in inside + outside]
    assert holds == [True] * len(inside) + [False] * len(outside)


@quick
@given(st.text("0123456789 .,-+/:e%±<>°akmginCto()\u0130"))
def test_any_text_can_be_searched(text):
    spans = [(each.start, each.end) for each in bounds_in(text)]
    assert all(0 <= start < end <= len(text) for start, end in spans)
    assert len(readings_in(text)) <= len(text)


@quick
@given(st.integers(-400, 900), st.integers(-200, 480))
def test_fahrenheit_is_compared_with_celsius(default, fahrenheit, limit):
    question = f"Is the oil above {limit} C?"
    decision = default.decide({"oil_f": fahrenheit, "rpm": 5}, None, question, type="yesno")
    assert decision.choice == ("yes" if 5 * (fahrenheit - 32) > 9 * limit else "no")


@pytest.mark.parametrize(
    ("situation", "question", "right"),
    [
        ("inlet 3 bar, outlet 7 bar", "Is the outlet over 600 kPa?", "yes"),
        ("pump 1 at 3 bar, pump 2 at 7 bar", "Is pump 1 over 5 bar?", "no"),
        ("pump 1 at 7 bar", "Is pump 2 over 5 bar?", None),
        ("inlet 7 bar", "Is the outlet over 5 bar?", None),
        ("level was 90%, now 40%", "Is the level over 50%?", "no"),
        ("oil is over 80 C", "Is the oil above 80 C?", None),
        ("oil rose by 5 C", "Is the oil below 10 C?", None),
        ("speed 1 200 rpm", "Is the speed over 1000 rpm?", None),
        ("oil 50 C, setpoint 70 C", "Is the oil more than 5 C above or below the setpoint?", "yes"),
        ("oil 95 C", "Is the humidity over 60%?", None),
        ("three of the ten lanes are open", "Are at least five lanes open?", "no"),
        ({"load_kg": 900, "limit_t": 1}, "Is the load over the limit?", "no"),
        ({"room_c": 24, "setpoint_c": 21}, "Is the room more than 5 C above the setpoint?", "no"),
        ({"room_c": 24}, "Is the room more than 5 C above the setpoint?", None),
        ({"room_c": 24}, "Has the room risen by more than 5 C?", None),
        ({"oil_c": 95, "air_bar": 2}, "Is the oil over 80 C and the air over 5 bar?", "no"),
        ({"oil_c": 95, "air_bar": 2}, "Is the oil over 80 C or the air over 5 bar?", "yes"),
        ({"gap_mm": 2.4, "target_mm": 2, "tolerance_mm": 0.3}, "Is the gap in tolerance?", "no"),
        ({"oil_c": None, "air_bar": 2}, "Is the air under 5 bar?", None),
    ],
)
def test_a_question_with_a_limit(default, situation, question, right):
    assert default.decide(situation, None, question, type="yesno").choice == right


@pytest.mark.parametrize(
    ("weight", "right"),
    [("900 g", "light: under 1 kg"), ("3 kg", "1 to 5 kg"), ("5 kg", None), ("30 lb", None)],
)
def test_bands_answer_only_where_exactly_one_holds(default, weight, right):
    options = ["1 to 5 kg", "light: under 1 kg", "5 to 10 kg"]
    assert default.decide(f"the parcel weighs {weight}", options).choice == right


def test_an_order_to_reach_a_value_is_no_band(default):
    options = ["slow to under 5 km/h", "carry on"]
    assert default.decide("doing 30 km/h, child in the aisle", options).choice != options[1]


FANS = "Run the fans above 28 C, unless the door is open. Below 10 C, heat. Otherwise do nothing."


@pytest.mark.parametrize(
    ("situation", "right"),
    [
        ({"shed_c": 31, "door": "closed"}, "Fans on"),
        ({"shed_c": 31, "door": "open"}, "Do nothing"),
        ({"shed_f": 41, "door": "closed"}, "Heater on"),
        ({"shed_c": 28, "door": "closed"}, "Do nothing"),
        ({"shed_c": 31, "rpm": 4}, None),
        ({"door": "closed"}, None),
    ],
)
def test_a_rule_is_followed(default, situation, right):
    assert default.decide(situation, ["Do nothing", "Fans on", "Heater on"], FANS).choice == right


def test_an_action_that_is_not_on_offer_is_no_fit(default):
    decision = default.decide({"shed_c": 2, "door": "closed"}, ["Do nothing", "Fans on"], FANS)
    assert decision.reason == "no_fit"


@pytest.mark.parametrize(("guard", "right"), [("closed", "yes"), ("open", "no")])
def test_a_rule_before_a_question(default, guard, right):
    rule = "The press may cycle only with the guard closed and air above 5 bar. May it cycle?"
    assert default.decide({"guard": guard, "air_bar": 6}, None, rule, type="yesno").choice == right


def test_explain_shows_the_comparison():
    words = ["oil 203 F", "--type", "yesno", "--instructions", "Is the oil above 80 C?"]
    assert "yes, by oil 203 F, which is 95" in run("decide", *words, "--explain").stdout

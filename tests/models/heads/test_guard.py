"""A trained model must not act on the opposite of what it was taught, or on an order put off."""

import pytest

from edge_decide import Decider
from edge_decide.heads import guard
from support import train

PHRASES = {
    "refill the oil": "the oil is low|oil level under the mark|needs oil"
    "|running out of oil|oil is nearly empty|top up the oil",
    "replace the fuse": "the fuse has blown|blown fuse|fuse is dead"
    "|fit a new fuse|the fuse burnt out|change the fuse",
    "stop the pump": "stop the pump|switch the pump off|halt the pump"
    "|pump off please|shut the pump down|kill the pump",
    "open the gate": "open the gate|gate open please|let the truck in"
    "|swing the gate open|open up the gate|unbar the gate",
}
UNDONE = [
    "the oil is full",
    "fuse was replaced already",
    "stop the pump in twenty minutes",
    "start the pump",
    "open the gate, never mind",
    "close the gate",
    "who opened the gate?",
]


@pytest.fixture(scope="module", params=["text", "cross"])
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    rows = [
        {"situation": frame.format(phrase), "label": label}
        for label, phrases in PHRASES.items()
        for phrase in phrases.split("|")
        for frame in ("{}", "line 2: {}", "{}, thanks")
    ]
    train(folder, rows, "--head", request.param, *["--epochs", 20] * (request.param == "cross"))
    return Decider.load(folder)


@pytest.mark.heavy
def test_opposites_and_orders_undone_get_no_choice(trained):
    choices = {said: trained.decide(said, min_confidence=0).choice for said in UNDONE}
    assert choices == dict.fromkeys(UNDONE)


@pytest.mark.heavy
def test_new_words_for_the_same_thing_are_answered(trained):
    assert (
        trained.decide("the oil is getting really low", min_confidence=0).choice == "refill the oil"
    )


@pytest.mark.heavy
def test_known_words_do_not_wake_the_reader(trained, monkeypatch):
    monkeypatch.setattr(guard.Reader, "read", None)
    assert trained.decide("oil level is low").best == "refill the oil"

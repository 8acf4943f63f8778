"""Answers stored with a bundle, to prove at load that this CPU and back end compute the same."""

from edge_decide.decision import Decision
from edge_decide.errors import ModelError, quoted
from edge_decide.manifest import KnownAnswer
from edge_decide.menu import Menu
from edge_decide.model import Model
from edge_decide.request import Option, Question, Request, Situation

_COUNT = 3
_OPTIONS = 8  # each costs an encoder pass at every load
# int8 rounds differently from one CPU to the next, and more so from fp32.
_TOLERANCE = 0.2
_CHORES = ("tension the belt", "refill the oil", "recharge the battery", "clean the lens")


def record(model: Model) -> tuple[KnownAnswer, ...]:
    """The model's firmest answers, which rounding moves least.

    The situations are the options' own texts, so that no training row ends up in a bundle.
    """
    trained = model.manifest.question
    menu = trained or Menu("choice", "", tuple(Option(chore, chore) for chore in _CHORES))
    if menu.type not in model.manifest.calibration.temperatures:
        menu = Menu("yesno", "Does it need repair?", ())
    menu = Menu(menu.type, menu.instructions, menu.options[:_OPTIONS])
    situations = dict.fromkeys([*(option.text for option in menu.options), *_CHORES])
    answers = [
        KnownAnswer(text, menu, _ask(model, text, menu).probabilities, _TOLERANCE)
        for text in situations
    ]
    answers.sort(key=lambda answer: -max(answer.probabilities.values()))
    return tuple(answers[:_COUNT])


def check(model: Model) -> None:
    for known in model.manifest.known_answers:
        found = _ask(model, known.situation, known.question).probabilities
        for answer, expected in known.probabilities.items():
            if abs(found[answer] - expected) > known.tolerance:
                raise ModelError(
                    "bundle_mismatch",
                    f"the model fails a known answer: for {quoted(known.situation)} it gives "
                    f"{quoted(answer)} {found[answer]:.2f}, not {expected:.2f}. Its parts do not "
                    "belong together, or int8 saturates on this CPU: try `--backend onnx-fp32`",
                )


def _ask(model: Model, situation: str, menu: Menu) -> Decision:
    question = Question(menu.type, menu.instructions, menu.options)
    return model.decide(Request(Situation(situation), question))

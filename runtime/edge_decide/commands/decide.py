"""Make one decision, or answer a file of requests."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import get_args

from edge_decide import jsonlines
from edge_decide.commands import shared
from edge_decide.decision import Decision, Reason
from edge_decide.request import QuestionType, parse_request

_BAR_WIDTH = 30
_FIELDS = ("situation", "options", "instructions", "type", "min_confidence")
_EXPLANATIONS: dict[Reason, str] = {
    "bad_reading": "a reading is null, NaN or infinite",
    "unfamiliar": "the model cannot read this, or was not trained on its kind",
    "no_fit": "no option matches the situation",
    "low_confidence": "no option is probable enough",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("situation", nargs="?", help="what is happening, as text")
    source.add_argument(
        "--requests", metavar="FILE", help="JSON Lines to answer in order; - is standard input"
    )
    parser.add_argument(
        "-o", "--option", dest="options", action="append", metavar="OPTION", help="once for each"
    )
    parser.add_argument("-i", "--instructions", metavar="TEXT")
    parser.add_argument("--type", choices=get_args(QuestionType), help="default: choice")
    parser.add_argument(
        "--min-confidence", type=float, metavar="P", help="abstain below this probability"
    )
    shared.add_json_argument(parser)
    shared.add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    fields = {name: getattr(arguments, name) for name in _FIELDS}
    if arguments.requests is not None:
        if any(value is not None for value in fields.values()):
            arguments.parser.error(
                "with --requests, put -o, -i, --type and --min-confidence in each line"
            )
        _answer_lines(arguments)
        return
    request = parse_request(fields)
    decision = shared.model_from(arguments).decide(request)
    if arguments.json:
        shared.print_json(decision)
    else:
        print(_bars(decision))


def _answer_lines(arguments: argparse.Namespace) -> None:
    name = arguments.requests
    refused = 0
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
        model = shared.model_from(arguments)
        for _, line in jsonlines.numbered_lines(file.readline):
            reply = jsonlines.answer(line, model.decide)
            refused += isinstance(reply, jsonlines.Refusal)
            shared.print_json(reply)
            sys.stdout.flush()
    if refused:
        print(f"edge-decide: requests answered with an error: {refused}", file=sys.stderr)


def _bars(decision: Decision) -> str:
    rows = list(decision.probabilities.items())
    if decision.score is None:
        rows.sort(key=lambda row: -row[1])
    lines = [
        f"{probability:6.1%} {'#' * round(probability * _BAR_WIDTH):.<{_BAR_WIDTH}} "
        f"{shared.printable(answer)}"
        for answer, probability in rows
    ]
    if decision.score is not None:
        lines.append(f"score: {decision.score:.2f}")
    if decision.reason is None:
        verdict = f"choice: {shared.printable(decision.best)}"
    else:
        verdict = f"abstained, {decision.reason}: {_EXPLANATIONS[decision.reason]}"
    return "\n".join([*lines, f"{verdict} (model {decision.model})"])

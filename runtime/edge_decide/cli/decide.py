"""`edge-decide decide`"""

import os
import re
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, get_args

import click

from edge_decide.cli import shared
from edge_decide.encoders.picture import FRAMES
from edge_decide.errors import printable, quoted
from edge_decide.explanation import drawn_over, explained
from edge_decide.model import Model, load_model
from edge_decide.request import jsonlines
from edge_decide.request.decision import Decision, Explanation, Reason
from edge_decide.request.frames import read_frame
from edge_decide.request.request import QuestionType, parse_request
from edge_decide.streams import Streams

_BAR_WIDTH = 30
_INFLUENCES = 8
_NEAR_THE_LIMIT = 0.7
_EXPLANATIONS: dict[Reason, str] = {
    "bad_reading": "a reading is absent, failed or far out of range, and the percentages ignore it",
    "no_memory": "the model has a memory, and holds nothing of this stream",
    "unfamiliar": "this is unlike anything that the model knows, or can work out",
    "no_fit": "no option matches the situation, or the text speaks against the best one",
    "low_confidence": "no option is probable enough",
}


class _DecideCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A situation may begin with a minus, as in "-5 degrees outside"."""
        valued = {flag for p in self.params if not getattr(p, "is_flag", True) for flag in p.opts}
        for at, word in enumerate(args if "--" not in args else ()):
            if re.match(r"-+[^-\w]|-\d", word) and not (at and args[at - 1] in valued):
                return super().parse_args(ctx, [*args[:at], *args[at + 1 :], "--", word])
        return super().parse_args(ctx, args)


@click.command(cls=_DecideCommand)
@click.argument("situation", required=False)
@click.option("-o", "--option", "options", multiple=True, help="Once for each option.")
@click.option("-i", "--instructions", help="What is asked.")
@click.option("--type", type=click.Choice(get_args(QuestionType)), help="By default, choice.")
@click.option("--image", "frames", multiple=True, type=Path, help="A PNG or JPEG; oldest first.")
@click.option("--min-confidence", type=float, metavar="P", help="Abstain below this probability.")
@click.option("--requests", metavar="FILE", help="JSON Lines to answer; - is standard input.")
@click.option("--explain", is_flag=True, help="Show which facts or words moved the answer.")
@click.option("--map", "drawing", type=Path, metavar="PNG", help="Draw where a part differs.")
@shared.options(shared.json_option, shared.model_options, shared.threads_option)
def decide(
    requests: str | None,
    explain: bool,
    drawing: Path | None,
    as_json: bool,
    model: str | None,
    backend: str | None,
    threads: int,
    **given: Any,
) -> None:
    """Make one decision about a text or a JSON object, or answer a file of requests."""
    fields = {name: value for name, value in given.items() if value not in (None, ())}
    if requests is not None:
        if fields or drawing:
            raise click.UsageError(
                "with --requests, put the situation, the frames, -o, -i, --type and "
                "--min-confidence in each line, and leave --map out"
            )
        with (
            nullcontext(sys.stdin.buffer) if requests == "-" else Path(requests).open("rb") as file
        ):
            _answer_lines(file, _decide_with(load_model(model, backend, threads), explain))
        return
    if not fields.keys() & {"situation", "frames"}:
        raise click.UsageError("give a situation, --image or --requests")
    fields["frames"] = list(map(read_frame, given["frames"]))
    if re.match(r'\s*\{\s*"', fields.get("situation", "")):
        fields["situation"] = jsonlines.decode(os.fsencode(fields["situation"]))
    request, loaded = parse_request(fields | {"reset": True}), load_model(model, backend, threads)
    decision = _decide_with(loaded, explain or bool(drawing))(request)
    if drawing:
        if not (loaded.manifest.vision and decision.explanation and decision.explanation.map):
            raise click.UsageError("--map is for a model that was trained with --normal on photos")
        if drawing.suffix.lower() != ".png" or drawing.resolve() == given["frames"][0].resolve():
            raise click.UsageError("give --map a new file that ends in .png")
        data = drawn_over(request.frames[0], decision.explanation, loaded.manifest.vision)
        drawing.write_bytes(data)
    if loaded.manifest.has_memory:
        remark = "this model has a memory, so that is its answer at the start of a run"
        shared.note(f"edge-decide: {remark}. For later steps, use --requests")
    shared.print_json(decision) if as_json else print(_bars(decision))


def _decide_with(model: Model, explain: bool) -> jsonlines.Decide:
    return partial(explained, model, Streams()) if explain else partial(Streams().decide, model)


def _answer_lines(file: BinaryIO, decide: jsonlines.Decide) -> None:
    refused = 0
    for _, line in jsonlines.numbered_lines(file.readline):
        reply = jsonlines.answer(line, decide)
        refused += isinstance(reply, jsonlines.Refusal)
        shared.print_json(reply)
        sys.stdout.flush()
    if refused:
        shared.note(f"edge-decide: requests answered with an error: {refused}")


def _bars(decision: Decision) -> str:
    rows = list(decision.probabilities.items())
    if decision.score is None:
        rows.sort(key=lambda row: -row[1])
    lines = [
        f"{probability:6.1%} {'#' * round(probability * _BAR_WIDTH):.<{_BAR_WIDTH}} "
        f"{printable(answer)}"
        for answer, probability in rows
    ]
    if decision.score is not None:
        lines.append(f"score: {decision.score:.2f}")
    if decision.explanation:
        lines += _influences(decision.best, decision.explanation)
    remarks = {
        "bad facts": decision.bad_facts,
        "to blame": decision.blamed,
        "facts that the model was not trained on, and did not read": decision.unused_facts,
        "options that the model was not trained on": decision.untrained,
    }
    lines += [f"{what}: {quoted(list(names))}" for what, names in remarks.items() if names]
    if decision.reason is None:
        verdict = f"choice: {printable(decision.best)}"
    elif decision.reason == "unfamiliar" and FRAMES in decision.bad_facts:
        verdict = "abstained, unfamiliar: the picture is blank, or unlike those in training"
    else:
        verdict = f"abstained, {decision.reason}: {_EXPLANATIONS[decision.reason]}"
    return "\n".join([*lines, f"{verdict} (model {decision.model})"])


def _influences(best: str, explanation: Explanation) -> list[str]:
    strongest = sorted(explanation.influences, key=lambda each: -abs(each.effect))[:_INFLUENCES]
    lines = [f"{each.effect:+6.1f} {printable(each.part)}" for each in strongest]
    if lines:
        lines.insert(0, f"what spoke most for (+) and against (-) {quoted(best)}, in log-odds:")
    lines += map(printable, explanation.comparisons)
    if explanation.map:
        lines.append("where the picture differs from good parts (+ is near the limit, # past it):")
    for cells in explanation.map:
        lines.append(" ".join(".+#"[(cell > _NEAR_THE_LIMIT) + (cell > 1)] for cell in cells))
    if explanation.repeated:
        lines.append("training met this very situation, and its label there counts first")
    return lines

"""Minimal pairs made by rule from the written cases: an order, and the same order undone."""

import random
import re
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from edge_decide.heads.reader import Stance
from edge_decide.request.menu import Menu
from edge_decide.request.request import Option
from edge_decide_models.heads.default.cases import Case, menu_of

_FRAMES = {
    Stance.FOR: """{}|{}|please {}|{} now|{} right away|can you {}?|could you {} please
        |go ahead and {}|{} immediately|{} at once|{} if you would|{}!
        |I need you to {}|don't forget to {}|make sure you {}|time to {}|{}, thanks|ok, {}|just {}
        |would you {}|why don't you {}|don't wait, {}|{}, it's been like this for an hour""",
    Stance.AGAINST: """don't {}|do not {}|never {}|no need to {}|you must not {}|{}, never mind
        |{}, forget it|{}... actually no|{}, scratch that|cancel the request to {}|{} - cancel that
        |{}, on second thoughts don't|ignore what I said about having to {}|{}. no wait, leave it
        |we decided not to {}|{}, sorry, disregard|nobody asked you to {}|{}, belay that""",
    Stance.LATER: """{} in ten minutes|{} in 2 hours|{} tomorrow|{} at 5 pm|{} at 18:30|{} later
        |{} tonight|{} next week|{} on Monday|{} after lunch|{} when I say so|{} once they have gone
        |if it gets worse, {}|{} if the alarm sounds|{} at the end of the shift|wait a bit, then {}
        |in half an hour, {}|{} as soon as the van arrives|{}, but not yet|{} in 45 seconds""",
    Stance.ASKED: """did you {}?|did anyone {}|who told you to {}?|why did you {}?|should I {}?
        |when did we last {}?|how do I {}?|is it safe to {}?|what happens if I {}?""",
}
_CORRECTIONS = """{0}, no wait, {1}|{0}, sorry, I mean {1}|don't {0}, {1}|{1}, don't {0}
    |{0}... actually {1}|rather than {0}, {1}|{1} now and {0} later|{0} tomorrow, for now {1}"""
_REPORTS = """the {} is {}|the {} is {}|the {} is {}!!|The {} is {}.|{} is {}|{} {}|the {} seems {}
    |the {} is {} at the far end|line 4: the {} is {}|I think the {} is {}|alarm: {} {}
    |the {} is {} in the back room|part: {}; state: {}|looks like the {} is {}!"""
_NUMBER = re.compile(r"(?<![\w.])[1-9](?![\w.])")
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905


def reworded(cases: Sequence[Case], count: int, rng: random.Random) -> Iterator[Case]:
    """An option's own words in a frame that keeps the order, or undoes it."""
    verbs = _verbs(cases)
    orders = [c for c in cases if c.right and c.menu.type == "choice" and _verb(c.right) in verbs]
    for case in rng.choices(orders, k=count):
        assert case.right
        order = case.right.lower().replace("_", " ")
        other = case.objection[0] if case.objection else rng.choice(case.menu.answers)
        if rng.random() < 0.15 and other != case.right and _verb(other) in verbs:
            said = _pick(_CORRECTIONS, rng).format(other.lower().replace("_", " "), order)
            yield replace(case, situation=said, objection=(other, Stance.SILENT))
            continue
        [stance] = rng.choices(list(_FRAMES), (4, 3, 3, 1.5))
        said = _pick(_FRAMES[stance], rng).format(order)
        if stance is Stance.FOR:
            yield replace(case, situation=said)
        else:
            yield replace(case, situation=said, right=None, objection=(case.right, stance))


def renumbered(cases: Sequence[Case], count: int, rng: random.Random) -> Iterator[Case]:
    """Where the order and its option name the same unit, the same about other units."""
    named = [
        (case, case.right, found[0])
        for case in cases
        if case.right
        and len(found := _NUMBER.findall(case.right)) == 1
        and _NUMBER.findall(case.situation) == found
    ]
    for case, option, _ in rng.choices(named, k=count if named else 0):
        own, *others = rng.sample(range(1, rng.choice([5, 13, 13, 40])), 3)
        spelled = _SPELLED[own] if own < len(_SPELLED) and rng.random() < 0.4 else str(own)
        texts = [_NUMBER.sub(str(number), option) for number in (own, *others)]
        menu = menu_of(texts, instructions=case.menu.instructions)
        yield Case(_NUMBER.sub(spelled, case.situation), menu, texts[0], machine=case.machine)


def among_chatter(cases: Sequence[Case], count: int, rng: random.Random) -> Iterator[Case]:
    """With sentences around it that were written to say nothing of some other question."""
    idle = [c.situation for c in cases if c.menu.type == "yesno" and not c.right]
    for case in rng.choices(cases, k=count):
        parts = [case.situation, *rng.choices(idle, k=rng.randint(1, 4))]
        rng.shuffle(parts)
        yield replace(case, situation=". ".join(part.rstrip(".") for part in parts))


def by_example(cases: Sequence[Case], count: int, rng: random.Random) -> Iterator[Case]:
    """Each option is put as one of the situations that call for it."""
    examples = defaultdict[tuple[Menu, str], list[str]](list)
    for case in cases:
        if case.right and case.menu.type == "choice":
            examples[case.menu, case.right].append(case.situation)
    for case in rng.choices([c for c in cases if (c.menu, c.right or "") in examples], k=count):
        others = {
            each: [s for s in examples[case.menu, each] if s != case.situation]
            for each in case.menu.answers
        }
        if others[case.right or ""]:
            options = (Option(each, min(said, key=len)) for each, said in others.items() if said)
            yield replace(case, menu=Menu("choice", "", tuple(options)), objection=None)


def upkeep(path: Path, count: int, rng: random.Random) -> Iterator[Case]:
    """A part in a state that calls for a job, or in one that does not."""
    lines = path.read_text(encoding="utf-8").splitlines()
    jobs = [[field.split(", ") for field in line.split(" | ")] for line in lines]
    for _ in range(count):
        (verbs, parts, bad, good), *others = rng.sample(jobs, 3)
        part, is_needed = rng.choice(parts), rng.random() < 0.65
        job = f"{rng.choice(verbs)} {rng.choice(['the ', 'the ', ''])}{part}"
        rivals = [f"{rng.choice(each[0])} the {rng.choice(each[1])}" for each in others]
        menu = menu_of([job, *{x: None for x in rivals if not x.endswith(part)}])
        said = _pick(_REPORTS, rng).format(part, rng.choice(bad if is_needed else good))
        yield Case(said, menu, job) if is_needed else Case(said, menu, None, (job, Stance.AGAINST))


def gibberish(rng: random.Random) -> list[str]:
    alphabets = (string.ascii_lowercase, "asdfghjkl", string.hexdigits + "#@$%&*~")
    noise = [
        " ".join("".join(rng.choices(alphabet, k=rng.randint(3, 8))) for _ in range(length))
        for alphabet in alphabets * 4
        for length in range(1, 6)
    ]
    syllables = [
        a + b + c for a in ("bl", "fn", "w", "z", "gr", "qu") for b in "aiou" for c in "mpx"
    ]
    for length in [1, 2, 3, 4] * 8:
        noise.append(" ".join("".join(rng.choices(syllables, k=2)) for _ in range(length)))
    return noise


def strays(cases: Sequence[Case], texts: Sequence[str], rng: random.Random) -> Iterator[Case]:
    """Everyday talk, sent to a machine."""
    for text in texts:
        yield replace(rng.choice(cases), situation=text, right=None, objection=None)


def _pick(frames: str, rng: random.Random) -> str:
    return rng.choice(frames.split("|")).strip()


def _verb(option: str) -> str:
    return re.split(r"[ _]", option.lower())[0]


def _verbs(cases: Sequence[Case]) -> set[str]:
    """An option that goes on with "the" begins with a verb."""
    options = {option.lower() for case in cases for option in case.menu.answers}
    return {_verb(option) for option in options if re.match(r"\w+ the ", option)} - {
        "to",
        "in",
        "on",
    }

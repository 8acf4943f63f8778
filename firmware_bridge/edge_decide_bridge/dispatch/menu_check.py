"""Whether a model suits a menu."""

from edge_decide.bundles.manifest import Manifest
from edge_decide.errors import RequestError, quoted
from edge_decide.inputs.schema import WHOLE, Field, is_in_text
from edge_decide.model import Model
from edge_decide.request.decision import Decision
from edge_decide.request.request import Request, parse_situation
from edge_decide.request.spelling import folded, label_spelling
from edge_decide_bridge.protocol.menus import LinkMenu


def rehearse(menu: LinkMenu, model: Model) -> Decision:
    """One decision on made-up values, which leaves the menu's words in the model's caches."""
    sample = {slot.name: 0 for slot in menu.slots if not slot.is_list} or "ready"
    return model.step(Request(parse_situation(sample), menu.question), None)[0]


def misfits(menu: LinkMenu, model: Model) -> str:
    """The names that look misspelt."""
    sample = rehearse(menu, model)
    found = {
        "needs the facts": missing_facts(menu, model) if menu.slots else [],
        "does not read the facts": [s.name for s in menu.slots if s.name in sample.unused_facts],
        "was not trained on the options": sample.untrained,
    }
    return ", and ".join(f"{what} {quoted(list(names))}" for what, names in found.items() if names)


def missing_facts(menu: LinkMenu, model: Model) -> list[str]:
    """Those that the model requires, and that no request on this menu can have."""
    if (schema := model.manifest.schema) is None:
        return []
    plain = {folded(slot.name) for slot in menu.slots}
    lists = [(folded(s.name), {*map(folded, s.members)}) for s in menu.slots if s.is_list]

    def is_in_a_list(key: str) -> bool:
        for name, members in lists:
            place, _, member = key.removeprefix(f"{name}.").partition(".")
            if key.startswith(f"{name}.") and place.isdecimal() and member in (members or {""}):
                return True
        return False

    bursts = {name for name, _ in lists if name in schema.situation}
    missing = [
        key
        for key in _required(schema.situation)
        if key not in plain
        and not is_in_a_list(key)
        and bursts.isdisjoint((key, key.rpartition(".")[0]))
    ]
    read = [k for k, f in schema.situation.items() if f.kind != "ignored" and not is_in_text(k)]
    if not menu.slots and len(read) == 1:
        missing = []  # a model with one fact takes a bare text for it
    trained = model.manifest.question
    of_options = {*map(folded, menu.option_facts)}
    if trained and not of_options:
        of_options = {folded(fact.name) for option in trained.options for fact in option.facts}
    lacking = [key for key in _required(schema.options) if key not in of_options]
    return [*missing, *(f"each option's {key}" for key in lacking)]


def objection(menu: LinkMenu, old: Model, new: Model) -> str | None:
    """Why a completed menu that `old` serves would stop working, or change its meaning."""
    if missing_facts(menu, old):
        return None
    if missing := missing_facts(menu, new):
        return f"it needs the facts {quoted(missing)}, which are not in"
    if new.manifest.has_memory and not old.manifest.has_memory and menu.stream is None:
        return "it has a memory, and no stream is named in"
    if not menu.lists_its_options and (found := index_objection(menu, new.manifest)):
        return found
    if (refusal := _refusal(menu, new)) and not _refusal(menu, old):
        return f"it gives the error {refusal} for"
    return None


def index_objection(menu: LinkMenu, manifest: Manifest) -> str | None:
    """For a completed menu that leaves its options to the trained question."""
    trained = manifest.question
    known, order = ([*map(label_spelling, ids)] for ids in (menu.answers, manifest.order))
    if trained is None or order[: len(known)] != known:
        given = quoted(list(manifest.order)) if trained else "none"
        return f"its options ({given}) would change what an index means in"
    served = {label_spelling(answer) for answer in menu.answers if answer not in menu.retired}
    if added := [answer for answer in trained.answers if label_spelling(answer) not in served]:
        return f"the machine would not know the index of {quoted(added)} in"
    return None


def _required(fields: dict[str, Field]) -> list[str]:
    return [k for k, field in fields.items() if field.required and k != WHOLE and not is_in_text(k)]


def _refusal(menu: LinkMenu, model: Model) -> str | None:
    try:
        rehearse(menu, model)
    except RequestError as error:
        return error.code
    return None

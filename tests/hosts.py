"""The Python and the C client behind one face, so that a test can hold both to the same bytes.

A call and an outcome are dictionaries, as in `docs/vectors.json`. Times are in milliseconds.
"""

import ctypes
import json
import subprocess
import tempfile
from ctypes import POINTER, byref, c_bool, c_char_p, c_int16, c_size_t, c_uint32, c_void_p
from decimal import Decimal
from functools import cache

from edge_decide import EdgeDecideError
from edge_decide_bridge import Answer, LinkMenu, NamedMenu
from edge_decide_bridge.cli.firmware import LIBRARY
from edge_decide_bridge.protocol import calls
from edge_decide_bridge.protocol.host import Host
from edge_decide_bridge.protocol.settings import LineSettings
from support import ROOT

SOURCES = LIBRARY / "src"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{SOURCES}"]
PATIENCE_MS = 10_000
RETRY_MS = 60
EVERYTHING = 65535


class PythonHost:
    def __init__(self, half_duplex=False, **settings):
        self._host = Host(LineSettings(half_duplex=half_duplex, **settings), retry_s=0.035)
        self._menus = {}

    def start(self, call, now):
        expires = (now + call.get("ms", PATIENCE_MS)) / 1000
        self._host.start(self._call(call), expires, is_deadline="ms" in call)

    def feed(self, data, now):
        self._host.feed(data)

    def poll(self, now, room=EVERYTHING):
        """The outcome, if there is one, and the bytes written."""
        try:
            result = self._host.poll(now / 1000)
        except TimeoutError:
            return {"status": "timeout"}, b""
        except EdgeDecideError as error:
            if error.code in ("forgotten", "bad_reply"):
                return {"status": error.code}, b""
            return {"status": "refused", "reason": error.code, "detail": error.message}, b""
        if isinstance(result, Answer):
            return _outcome_of(result), b""
        sent = self._host.unsent[:room]
        self._host.wrote(len(sent), now / 1000)
        return result and {"status": "recorded"}, sent

    def _call(self, call):
        if call["verb"] == "ASK":
            return calls.ask(call["situation"], call["options"])
        if call["verb"] == "TELL":
            return calls.tell(call["ticket"], call["answer"], call["source"])
        if isinstance(call["menu"], str):
            menu = NamedMenu(call["menu"], call["options"])
        elif (menu := self._menus.get(key := json.dumps(call["menu"]))) is None:
            menu = self._menus[key] = LinkMenu(**call["menu"])
        facts = {int(index): each for index, each in call.get("option_facts", {}).items()}
        everything = range(call.get("options") or len(menu.answers))
        closed = [index for index in everything if index not in call.get("open", everything)]
        common = {"closed": closed, "option_facts": facts}
        if call["verb"] == "RECORD":
            return calls.record(menu, call["situation"], call["answer"], call["source"], **common)
        common |= {"probabilities": "all" in call, "reset": call.get("reset", False)}
        return calls.choose(menu, call["situation"], **common)


def _outcome_of(answer):
    return _decision(
        answer.choice,
        best=answer.best,
        percent=round(100 * answer.probability),
        reason=answer.reason,
        detail="".join((answer.bad_facts or answer.blamed)[:1]),
        untrained=answer.untrained,
        unused_facts=bool(answer.unused_facts),
        score=answer.score,
        permille=[None if share is None else round(1000 * share) for share in answer.probabilities],
        ticket=answer,
    )


def _decision(choice, **parts):
    assert choice in (None, parts["best"])
    said = {name: part for name, part in parts.items() if part not in (None, "", [], False)}
    zeros = {name: part for name, part in parts.items() if part == 0 and part is not False}
    return {"status": "abstain" if choice is None else "choice", **said, **zeros}


class _Entry(ctypes.Structure):
    _fields_ = (("key", c_char_p), ("text", c_char_p))


class _Menu(ctypes.Structure):
    _fields_ = (
        ("entries", POINTER(_Entry)),
        ("conversation", c_uint32),
        ("entry_count", ctypes.c_uint16),
        ("handle", ctypes.c_uint8),
    )


class _Ticket(ctypes.Structure):
    _fields_ = (("conversation", c_uint32), ("crc", c_uint32))


class _Answer(ctypes.Structure):
    _fields_ = (
        ("choice", c_int16),
        ("best", c_int16),
        ("percent", ctypes.c_uint8),
        ("untrained", c_bool),
        ("unused_facts", c_bool),
        ("score", ctypes.c_int32),
        ("reason", c_char_p),
        ("detail", c_char_p),
        ("shares", c_char_p),
        ("ticket", _Ticket),
    )


STATUSES = ["idle", "waiting", "choice", "abstain", "recorded", "timeout", "forgotten", "refused"]
STATUSES += ["no_room", "bad_call", "bad_reply"]
_SOURCES = ["rule", "operator", "model"]


@cache
def c_library():
    with tempfile.TemporaryDirectory() as folder:
        sources = [SOURCES / "edge_decide.c", ROOT / "tests/bridge/firmware/host_shim.c"]
        flags = [*STRICT, "-O2", "-shared", "-fPIC"]
        subprocess.run(["gcc", *flags, *sources, "-o", f"{folder}/client.so"], check=True)
        library = ctypes.CDLL(f"{folder}/client.so")
    library.rig_new.restype, library.rig_sent.restype = c_void_p, c_char_p
    library.ed_permille.restype = c_int16
    library.rig_feed.argtypes = (c_void_p, c_uint32, c_char_p, c_size_t)
    library.rig_poll.argtypes = (c_void_p, c_uint32, c_size_t, POINTER(_Answer))
    return library


def c_menu(fields):
    pairs = [_Entry(name.encode(), str(text).encode()) for name, text in _entries(fields)]
    return _Menu((_Entry * len(pairs))(*pairs), 0, len(pairs), 0)


class CHost:
    """Its clock wraps a few seconds in."""

    EPOCH = 2**32 - 3000

    def __init__(self, half_duplex=False, request_size=512, reply_size=262, retry_ms=RETRY_MS):
        self.c = c_library()
        self.client = c_void_p(self.c.rig_new(request_size, reply_size, retry_ms, half_duplex))
        self._menus = {}
        self._listed = 0
        self.feed(b"", 0)

    def __del__(self):
        self.c.rig_free(self.client)

    def menu(self, fields):
        if (key := json.dumps(fields)) not in self._menus:
            self._menus[key] = c_menu(fields)
        return self._menus[key]

    def start(self, call, now):
        self.feed(b"", now)
        c, client, ms = self.c, self.client, call.get("ms", 0)
        if "source" in call:
            report = (
                _SOURCES.index(call["source"]),
                -1 if call["answer"] is None else call["answer"],
            )
        self._listed = 0
        if call["verb"] == "ASK":
            options = (c_char_p * len(call["options"]))(*map(str.encode, call["options"]))
            c.ed_ask(client, call["situation"].encode(), options, len(options), ms)
        elif call["verb"] == "TELL":
            c.ed_tell(client, call["ticket"], *report, ms)
        else:
            self._build(call)
            c.ed_record(client, *report, ms) if "source" in call else c.ed_decide(client, ms)

    def feed(self, data, now):
        self.c.rig_feed(self.client, int(self.EPOCH + now) % 2**32, data, len(data))

    def poll(self, now, room=EVERYTHING):
        answer = _Answer()
        code = self.c.rig_poll(self.client, int(self.EPOCH + now) % 2**32, room, answer)
        status = STATUSES[code]
        assert (answer.choice != -1) == (status == "choice")
        if status in ("idle", "waiting"):
            return None, self.c.rig_sent(self.client)
        texts = {
            name: getattr(answer, name).decode(errors="replace") for name in ("reason", "detail")
        }
        if status not in ("choice", "abstain"):
            return {"status": status, **(texts if status == "refused" else {})}, b""
        shares = [self.c.ed_permille(byref(answer), index) for index in range(self._listed)]
        return _decision(
            answer.choice if status == "choice" else None,
            **texts,
            **{name: getattr(answer, name) for name in ("best", "percent", "untrained")},
            unused_facts=answer.unused_facts,
            score=None if answer.score < 0 else answer.score / 100,
            permille=[None if share < 0 else share for share in shares],
            ticket=answer.ticket,
        ), b""

    def _build(self, call):
        menu = call["menu"]
        if isinstance(menu, str):
            count, menu = call["options"], {}
            self.c.ed_begin_named(self.client, call["menu"].encode(), count)
        else:
            count = len(menu.get("options", "yn"))
            self.c.ed_begin(self.client, byref(self.menu(menu)))
        opened = call.get("open", range(count))
        for value in _values(menu, call, opened):
            self._put(value)
        for index in {*range(count)} - {*opened}:
            self.c.ed_close(self.client, index)
        if call.get("reset"):
            self.c.ed_reset_stream(self.client)
        if "all" in call:
            self._listed = count
            self.c.ed_want_all(self.client)

    def _put(self, value):
        if value is None:
            self.c.ed_failed(self.client)
        elif value == "":
            self.c.ed_omit(self.client)
        elif isinstance(value, str):
            self.c.ed_text(self.client, value.encode())
        else:
            decimals = -Decimal(str(value)).as_tuple().exponent
            self.c.ed_number(self.client, round(value * 10**decimals), decimals)


def _entries(menu):
    yield from (
        (key, menu[key])
        for key in ("type", "instructions", "min_confidence", "stream")
        if key in menu
    )
    for fact in menu.get("facts", ()):
        yield ("fact", fact) if isinstance(fact, str) else ("list", fact["list"])
        yield from (("member", name) for name in ([] if isinstance(fact, str) else fact["members"]))
    for given in menu.get("options", ()):
        option = {"id": given} if isinstance(given, str) else given
        yield "option", option["id"]
        yield from ((key, option[key]) for key in ("text", "description") if key in option)
        yield from (("example", text) for text in option.get("examples", ()))
    yield from (("option_fact", name) for name in menu.get("option_facts", ()))


def _values(menu, call, opened):
    situation = call["situation"]
    if not isinstance(situation, dict):
        yield from [situation] if isinstance(situation, str) else situation
    for fact in menu.get("facts", ()):
        if isinstance(fact, str) or fact["list"] not in situation:
            yield situation.get(fact if isinstance(fact, str) else fact["list"], "")
            continue
        yield len(situation[fact["list"]])
        for item in situation[fact["list"]]:
            yield from [item.get(name, "") for name in fact["members"]] or [item]
    for index in opened:
        facts = call.get("option_facts", {}).get(str(index), {})
        yield from (facts.get(name, "") for name in menu.get("option_facts", ()))


def request_of(call, named=None):
    """The JSON request that a call stands for."""
    if call["verb"] == "ASK":
        return {"situation": call["situation"], "options": call["options"], "type": "choice"}
    menu = named[call["menu"]] if isinstance(call["menu"], str) else call["menu"]
    request = {"type": "choice", "situation": call["situation"]}
    if isinstance(call["situation"], list):
        request["situation"] = dict(zip(menu["facts"], call["situation"], strict=True))
    request |= {key: menu[key] for key in ("type", "instructions", "min_confidence") if key in menu}
    if "options" in menu:
        options = [{"id": each} if isinstance(each, str) else each for each in menu["options"]]
        facts = call.get("option_facts", {})
        opened = call.get("open", range(len(options)))
        request["options"] = [options[index] | {"facts": facts.get(str(index))} for index in opened]
    return request

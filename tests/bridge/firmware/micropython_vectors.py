"""Run by MicroPython, on `docs/vectors.json` and the folder that holds the client."""

import json
import sys

sys.path.insert(0, sys.argv[2])
from edge_decide import Client, Menu, NamedMenu


class Rig:
    """A UART that passes `piece` bytes at a time, and a clock."""

    def __init__(self, piece):
        self.piece, self.now, self.heard, self.written = piece, 0, b"", b""

    def any(self):
        return min(len(self.heard), self.piece)

    def read(self, count):
        data, self.heard = self.heard[:count], self.heard[count:]
        return data

    def write(self, data):
        self.written += data[: self.piece]
        return len(data[: self.piece])

    def txdone(self):
        return True

    def ticks_ms(self):
        return self.now

    def ticks_add(self, ticks, more):
        return ticks + more

    def ticks_diff(self, later, earlier):
        return later - earlier


def values_of(call, menu, opened):
    situation = call["situation"]
    values = [situation] if isinstance(situation, str) else []
    for fact in menu.get("facts", ()):
        if isinstance(fact, str):
            values.append(situation.get(fact, ""))
            continue
        values.append(len(situation[fact["list"]]))
        for item in situation[fact["list"]]:
            values += [item[name] for name in fact["members"]] or [item]
    for index in opened:
        facts = call.get("option_facts", {}).get(str(index), {})
        values += [facts.get(name, "") for name in menu.get("option_facts", ())]
    return values


def start(client, call, last):
    if call["verb"] == "ASK":
        return client.ask(call["situation"], call["options"], call.get("ms", 0))
    if call["verb"] == "TELL":
        return client.tell(last, call["source"], call["answer"])
    is_named = isinstance(call["menu"], str)
    menu = NamedMenu(call["menu"], call["options"]) if is_named else Menu(**call["menu"])
    opened = call.get("open", range(menu.count))
    values = values_of(call, {} if is_named else call["menu"], opened)
    closed = [index for index in range(menu.count) if index not in opened]
    if call["verb"] == "RECORD":
        return client.record(menu, values, call["source"], call["answer"], closed)
    return client.decide(menu, values, call.get("ms", 0), closed, "all" in call)


def outcome_of(answer):
    names = ("status", "reason", "detail", "untrained", "unused_facts", "score")
    found = {name: getattr(answer, name) for name in names if getattr(answer, name)}
    if answer.best >= 0:
        assert answer.choice == (answer.best if answer.status == "choice" else None)
        found["best"], found["percent"] = answer.best, round(100 * answer.probability)
    if answer.probabilities:
        found["permille"] = [share and round(1000 * share) for share in answer.probabilities]
    return found


def check(steps, piece):
    rig, last = Rig(piece), None
    client = Client(rig, clock=rig)
    for step in steps:
        start(client, step["call"], last)
        for line in step["wire"]:
            rig.now += line.get("wait_ms", 0)
            rig.heard += line.get("device", line.get("noise", "")).encode()
            while "host" in line and not rig.written.endswith(b"\n"):
                while rig.heard:
                    client._listen()
                assert client.poll() is None
            assert rig.written.decode() == line.get("host", ""), rig.written
            rig.written = b""
        while (answer := client.poll()) is None:
            pass
        assert outcome_of(answer) == step["outcome"], outcome_of(answer)
        last = answer if answer.best >= 0 else last


with open(sys.argv[1]) as file:  # noqa: PTH123
    for conversation in json.load(file)["conversations"]:
        for piece in (1, 7, 9999):
            check(conversation["steps"], piece)
        print(conversation["name"])

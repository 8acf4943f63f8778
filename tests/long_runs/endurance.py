"""A real service under kills, model switches and a long mix of requests.

`make endurance` runs them at full length. The tests run them briefly.
"""

import json
import random
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count, cycle, takewhile
from pathlib import Path

import msgspec

from edge_decide import Decider, LinkError, RequestError
from edge_decide_bridge import LinkMenu, SerialClient, SocketClient, TcpClient
from operating import READINGS, call, command_json, connect, entries, http_port, three_models
from support import BELT, JOBS, cable, service

INSTALLS = """
import itertools, sys
from edge_decide.cli.main import main
first, second, *flags = sys.argv[1:]
print(flush=True)
installs = [["install", each, "--force"] for each in (first, second)]
for words in itertools.cycle([*installs, ["rollback"]]):
    if main(["model", *words, *flags]):
        break
"""
WORDS = "belt oil pump valve motor hot cold loose worn leak noise fan gear door left right".split()  # noqa: SIM905


def kills(models, folder, times, flush_s=0.5):
    """Kill the service and an installer together, while answers are being recorded."""
    rng, numbers, ages, tally = random.Random(0), count(), {}, Counter()
    config = folder / "config.toml"
    config.write_text(f'version = 1\n[journal]\npath = "journal"\nflush_s = {flush_s}')
    place = ["--folder", folder / "model"]
    serve = ["--config", config, "--model", folder / "model", "--socket", folder / "socket"]
    installs = [models.text.pack, models.stock.pack, *place, "--socket", folder / "socket"]
    command_json("model", "install", models.stock.pack, *place)

    def record(acknowledged):
        with SocketClient(folder / "socket") as client, suppress(LinkError):
            for number in numbers:
                client.record({"situation": str(number), "options": JOBS}, JOBS[0], "rule")
                acknowledged[number] = time.monotonic()
                time.sleep(0.002)

    for _ in range(times):
        with service(*serve) as process, SocketClient(folder / "socket") as client:
            assert client.decide(BELT, JOBS).model in (models.stock.id, models.text.id)
            recorder = threading.Thread(target=record, args=(acknowledged := {},))
            recorder.start()
            words = [sys.executable, "-c", INSTALLS, *installs]
            with subprocess.Popen(words, stdout=subprocess.PIPE) as installer:
                installer.stdout.readline()
                time.sleep(rng.uniform(0.1, 2 + flush_s))
                assert installer.poll() is None
                killed_at = time.monotonic()
                installer.kill()
                process.kill()
            recorder.join()
        ages |= {number: killed_at - when for number, when in acknowledged.items()}
        tally["kills"] += 1
        tally["during an install"] += (folder / "model/.staging").exists()
    kept = Counter(
        int(entry.request["situation"]) for entry in entries(folder / "journal", "answers")
    )
    lost = [age for number, age in ages.items() if number not in kept]
    assert set(kept.values()) == {1}
    assert max(lost, default=0) < flush_s
    for _ in command_json("model", "inspect", folder / "model")["earlier"]:
        command_json("model", "rollback", *place)
    return {**tally, "records": len(ages), "lost": len(lost), "oldest lost s": max(lost, default=0)}


def switches(models, folder, times):
    """Every answer must be exactly what the model that it names would give."""
    pair = [models.text, models.stock]
    deciders = {each.id: Decider.load(each.bundle) for each in pair}
    situations = [f"the {a} is {b}" for a in WORDS[:5] for b in WORDS[5:10]]
    expected = {(id_, s): d.decide(s, JOBS) for id_, d in deciders.items() for s in situations}
    place = ["--folder", folder / "model"]
    command_json("model", "install", models.stock.pack, *place)
    done = threading.Event()

    def load(ask):
        answered = Counter()
        for situation in takewhile(lambda _: not done.is_set(), cycle(situations)):
            model, *shares = ask(situation)
            assert shares == [expected[model, situation].probabilities] * len(shares)
            answered[model] += 1
        return answered

    def by_client(client):
        return lambda text: ((d := client.decide(text, JOBS, timeout=60)).model, d.probabilities)

    def by_http(text):
        question = {"type": "choice", "criteria": dict.fromkeys(JOBS)}
        body = {"state": text, "questions": dict.fromkeys("abc", question)}
        reply = call(web, "/v1/systemone", body).json
        return reply["model"], *(each["probabilities"] for each in reply["answers"].values())

    with ExitStack() as stack:
        host, port = stack.enter_context(cable())
        links = ["--socket", folder / "socket", "--serial", port, "--http", 0]
        process = stack.enter_context(service("--model", folder / "model", *links))
        web = stack.enter_context(closing(connect(http_port(process))))
        clients = [SerialClient(host), *(SocketClient(folder / "socket") for _ in range(2))]
        asks = [by_http, *(by_client(stack.enter_context(client)) for client in clients)]
        pool = stack.enter_context(ThreadPoolExecutor(len(asks)))
        stack.callback(done.set)
        loads = [pool.submit(load, ask) for ask in asks]
        control = stack.enter_context(SocketClient(folder / "socket", 60))
        for number in range(times):
            change = (
                ["rollback"] if number % 4 == 3 else ["install", pair[number % 2].pack, "--force"]
            )
            command_json("model", *change, *place, "--socket", folder / "socket")
            assert control.decide(BELT, JOBS).model == pair[number % 2].id
            assert call(http_port(process), "/health").json["model"] == pair[number % 2].id
        done.set()
        answered = [each.result() for each in loads]
        status = control.status()
    assert not any(link.traffic.errors for link in status.links)
    return {"switches": status.switches, "answers": dict(sum(answered, Counter()))}


def soak(models, folder, requests, report=lambda _: None):
    """The first tenth is the warm-up, which fills the caches."""
    rng, fresh = random.Random(0), count()
    config = folder / "config.toml"
    bad_lines = [b"{oops", b"\xff", b'{"situation": 1}', b'{"tell": "x"}', b"[" * 999]
    steady = LinkMenu(["stop", "bin 0"], facts=list(READINGS))

    def new_options():
        return [JOBS[0], f"{rng.choice(WORDS)} the {rng.choice(WORDS)} {next(fresh)}"]

    def readings():
        return READINGS | {"amps": rng.uniform(-1, 3)}

    def bad_line():
        raw.write(rng.choice(bad_lines) + b"\n")
        raw.flush()
        assert b"error" in raw.readline()

    def bad_frame():
        with suppress(RequestError):
            line.ask(BELT, ["a", "a"])
            raise AssertionError("it was answered")

    def connect_and_vanish():
        with socket.socket(socket.AF_UNIX) as rude:
            rude.connect(str(folder / "socket"))
            rude.sendall(b'{"situ')
        for tcp_port, data in ((tcp, b">1 HEL"), (http_port(process), b"POST /v1/dec")):
            with socket.create_connection(("127.0.0.1", tcp_port)) as rude:
                rude.sendall(data)
        with TcpClient(str(tcp), timeout=60) as client:
            client.choose(steady, readings())

    def system_one(options):
        questions = {"q": {"type": "choice", "criteria": dict.fromkeys(options)}}
        assert call(web, "/v1/systemone", {"state": BELT, "questions": questions}).status == 200

    mix = {
        lambda: local.decide(BELT, JOBS, stream=str(next(fresh))): 30,
        lambda: local.decide(BELT, new_options()): 5,
        lambda: local.decide(" ".join(rng.choices(WORDS, k=rng.randint(3, 20))), JOBS): 3,
        lambda: local.tell(local.decide(BELT, JOBS), JOBS[0], "operator"): 3,
        lambda: line.choose(steady, readings()): 25,
        lambda: line.decide(readings(), new_options()): 6,
        lambda: line.record(steady, readings(), 0, "rule"): 5,
        lambda: system_one(JOBS): 3,
        lambda: system_one(new_options()): 5,
        lambda: call(web, "/v1/decide", rng.choice(bad_lines)): 2,
        lambda: call(web, "/metrics"): 0.1,
        bad_line: 9,
        bad_frame: 3,
        connect_and_vanish: 0.9,
    }

    def usage():
        time.sleep(0.5)  # for the last connections to close
        pids = [process.pid, *map(int, children_of(process.pid))]
        descriptors = (each for pid in pids for each in Path(f"/proc/{pid}/fd").iterdir())
        # Each series of the journal has at most one file open.
        others = [each for each in descriptors if each.readlink().suffix != ".jsonl"]
        # The kernel can drop the libraries' pages, which would hide growth in the total.
        states = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
        own = sum(map(int, re.findall(r"RssAnon:\s*(\d+)", states))) * 1024 / 1e6
        return local.status().resident_bytes / 1e6, own, len(others)

    with ExitStack() as stack:
        host, port = stack.enter_context(cable())
        own = f'model = "{models.facts.bundle}"'
        config.write_text(
            f'version = 1\n[[serial]]\nport = "{port}"\n{own}\n[[tcp]]\naddress = 0\n{own}\n'
            '[journal]\npath = "journal"\nmax_mb = 20'
        )
        process = stack.enter_context(
            service("--config", config, "--socket", folder / "socket", "--http", 0)
        )
        local = stack.enter_context(SocketClient(folder / "socket", 60))
        line = stack.enter_context(SerialClient(host, timeout=60))
        web = stack.enter_context(closing(connect(http_port(process))))
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(str(folder / "socket"))
        raw = stack.enter_context(connection.makefile("rwb"))
        tcp = int(local.status().links[1].name.rpartition(":")[2])
        for act in mix:
            act()
        samples, at_start = [], usage()[0]
        for _ in range(11):
            for act in rng.choices(list(mix), list(mix.values()), k=requests // 10):
                act()
            samples.append(usage())
            report(samples[-1])
        journal = local.status().journal
    megabytes, own, descriptors = zip(*samples, strict=True)
    return {
        "at the start MB": at_start,
        "after warm-up MB": megabytes[0],
        "most growth MB": max(megabytes) - megabytes[0],
        "most anonymous growth MB": max(own) - own[0],
        "descriptors gained": max(descriptors) - descriptors[0],
        "journal": msgspec.to_builtins(journal),
    }


def children_of(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [child for task in tasks for child in (task / "children").read_text().split()]


if __name__ == "__main__":
    runs = {
        "kills": lambda *place: kills(*place, 200),
        "switches": lambda *place: switches(*place, 100),
        "soak": lambda *place: soak(*place, 1_000_000, report=print),
    }
    with tempfile.TemporaryDirectory() as work:
        carried = three_models(Path(work))
        for name in sys.argv[1:] or runs:
            Path(work, name).mkdir()
            print(name, json.dumps(runs[name](carried, Path(work, name))), flush=True)

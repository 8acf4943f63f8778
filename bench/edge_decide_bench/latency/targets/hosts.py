"""Asking a service, on each kind of link as its hosts do."""

import http.client
import json
from collections.abc import Callable
from typing import Any, Literal, Protocol

from edge_decide.errors import LinkError, RequestError, quoted
from edge_decide.request.menu import Menu, complete
from edge_decide.request.request import Question, parse_request
from edge_decide.request.values import is_plain_texts
from edge_decide_bench.latency.targets.in_process import reply_of
from edge_decide_bench.latency.timing import Response
from edge_decide_bench.latency.workloads.built_in import Query
from edge_decide_bridge import LinkMenu, SerialClient, SocketClient, TcpClient
from edge_decide_bridge.protocol.menus import MENU_FIELDS
from edge_decide_bridge.protocol.settings import LineSettings
from edge_decide_bridge.transport import tcp
from edge_decide_bridge.transport.line import Line

Link = Literal["process", "socket", "http", "serial", "tcp", "modbus", "mqtt"]

_PATIENCE_S = 120
_MOST_MENUS = 64


class Asker(Protocol):
    def prepare(self, call: Query) -> Callable[[], Response]: ...

    def close(self) -> None: ...


class LinkClient(Asker, Protocol):
    def model(self) -> str:
        """The id of the one that serves."""


def connect(link: Link, address: str, settings: LineSettings, trained: Menu | None) -> LinkClient:
    # A retry would put one request on the wire twice.
    if link == "serial":
        return _Line(_Metered(address, settings), trained)
    if link == "tcp":
        return _Line(TcpClient(address, timeout=_PATIENCE_S, retry=5), trained)
    return _Http(address, trained) if link == "http" else _Socket(address)


class _Socket:
    def __init__(self, path: str) -> None:
        self._client = SocketClient(path, timeout=_PATIENCE_S)

    def prepare(self, call: Query) -> Callable[[], Response]:
        return lambda: reply_of(self._client.decide(**call.fields))

    def model(self) -> str:
        return next(link.model for link in self._client.status().links if link.kind == "socket")

    def close(self) -> None:
        self._client.close()


class _Http:
    def __init__(self, address: str, trained: Menu | None) -> None:
        host, port = tcp.parse_address(address.removeprefix("http://").rstrip("/"))
        self._address, self._trained = address, trained
        self._connection = http.client.HTTPConnection(host or tcp.LOOPBACK, port, _PATIENCE_S)

    def prepare(self, call: Query) -> Callable[[], Response]:
        request = parse_request(call.fields)
        menu = complete(request.question, self._trained)
        # A trained option's id is enough. Any other is known by its text.
        known = self._trained.by_id if self._trained else {}
        names = [each.id if each.id in known else each.text for each in menu.options]
        extras = (o.facts or o.enriched or (o.examples and o.id not in known) for o in menu.options)
        if any(extras) or request.min_confidence is not None or len({*names}) < len(names):
            lacks = "min_confidence, an option's facts or examples, or two options of one text"
            raise RequestError("bad_request", f"HTTP cannot carry {lacks}. Use --link socket")
        question: dict[str, Any] = {"type": menu.type, "instructions": menu.instructions}
        if menu.type == "yesno":
            question["type"] = "noul"
        elif menu.type == "score":
            question["criteria"] = [option.text for option in menu.options]
        else:
            question["criteria"] = {
                name: None if each.id in known else each.description or None
                for name, each in zip(names, menu.options, strict=True)
            }
        body = {"state": call.fields["situation"], "questions": {"asked": question}}

        def ask() -> Response:
            answer = self._exchange("POST", "/v1/systemone", body)["answers"]["asked"]
            shares = answer.get("probabilities") or {"yes": answer["noul"], "no": 0.5}
            best = max(shares, key=shares.__getitem__)
            place = names.index(best) if menu.type == "choice" else list(shares).index(best)
            return Response(menu.answers[place], "x_reason" not in answer)

        return ask

    def model(self) -> str:
        return str(self._exchange("GET", "/v1/models")["models"][-1]["name"])

    def close(self) -> None:
        self._connection.close()

    def _exchange(self, method: str, path: str, body: object = None) -> Any:
        try:
            data = None if body is None else json.dumps(body).encode()
            self._connection.request(method, path, data, {"Content-Type": "application/json"})
            reply = self._connection.getresponse()
            if reply.status != 200:
                raise ValueError(f"{reply.status} {quoted(reply.read().decode(errors='replace'))}")
            return json.load(reply)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self._connection.close()
            advice = "Check that `edge-decide serve --http` runs there, with no token"
            cause = f"no answer from {self._address} ({error})"
            raise LinkError("no_service", f"{cause}. {advice}") from None


class _Metered(SerialClient):
    def __init__(self, port: str, settings: LineSettings) -> None:
        named = {name: getattr(settings, name) for name in settings.__struct_fields__}
        super().__init__(port, timeout=_PATIENCE_S, retry=5, **named)
        self.bytes, self._wire_seconds = 0, settings.wire_seconds

    def lap(self) -> dict[str, float]:
        """The time on the wire since the last lap."""
        passed, self.bytes = self.bytes, 0
        return {"wire": self._wire_seconds(passed)}

    def _read(self, line: Line) -> None:
        data = line.read(0)
        self.bytes += len(data)
        self._host.feed(data)

    def _write(self, line: Line) -> None:
        unsent = len(self._host.unsent)
        super()._write(line)
        self.bytes += unsent - len(self._host.unsent)


class _Line:
    """As firmware would: a menu once and then only values, ASK for new options, or else JSON."""

    def __init__(self, client: _Metered | TcpClient, trained: Menu | None) -> None:
        self._client, self._trained = client, trained
        self._menus: dict[object, LinkMenu] = {}

    def prepare(self, call: Query) -> Callable[[], Response]:
        client, fields = self._client, call.fields
        answers = complete(parse_request(fields).question, self._trained).answers
        menu = None if call.has_new_options else self._menu(fields)
        situation, options = fields["situation"], fields.get("options")
        is_plain = len(fields) == 2 and isinstance(situation, str) and is_plain_texts(options)

        def ask() -> Response:
            if menu or is_plain:
                answer = client.choose(menu, situation) if menu else client.ask(situation, options)
                reply = Response(answers[answer.best], answer.choice is not None)
            else:
                reply = reply_of(client.decide(**fields))
            return reply._replace(parts=client.lap()) if isinstance(client, _Metered) else reply

        return ask

    def model(self) -> str:
        return self._client.hello(timeout=10).model

    def close(self) -> None:
        self._client.close()

    def _menu(self, fields: dict[str, Any]) -> LinkMenu | None:
        request, situation = parse_request(fields), fields["situation"]
        is_flat = isinstance(situation, dict) and all(
            name.strip() and not isinstance(value, dict | list) for name, value in situation.items()
        )
        has_facts = any(option.facts for option in request.question.options or ())
        if has_facts or not (is_flat or isinstance(situation, str)):
            return None
        names = tuple(situation) if is_flat else ()
        key = request.question, request.min_confidence, names
        if key not in self._menus and len(self._menus) < _MOST_MENUS:
            asked = {name: fields[name] for name in fields.keys() & set(MENU_FIELDS)}
            if self._trained and self._trained.options and request.question == Question():
                asked["options"] = self._trained.answers  # a service may have numbered them anew
            self._menus[key] = LinkMenu(facts=names, **asked)
        return self._menus.get(key)

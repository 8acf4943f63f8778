"""What each of HTTP's paths answers. This runs in the service, beside the model."""

import threading
import time
from collections.abc import Callable

import msgspec

from edge_decide.errors import EdgeDecideError, LinkError
from edge_decide.request import jsonlines
from edge_decide.request.request import parse_request
from edge_decide.request.values import wrong_type
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.dispatch.json_handler import JsonHandler
from edge_decide_bridge.dispatch.pacing import LARGE_BYTES
from edge_decide_bridge.links.base import Service
from edge_decide_bridge.links.http import system_one
from edge_decide_bridge.links.http.replies import Reply, refusal, status_of
from edge_decide_bridge.monitoring import metrics
from edge_decide_bridge.transport.stop import Stop


class Routes:
    def __init__(self, link: str, dispatcher: Dispatcher, service: Service, stop: Stop) -> None:
        self._link, self._dispatcher, self._service, self._stop = link, dispatcher, service, stop
        self._handler = JsonHandler(dispatcher, link)
        self._cpu = threading.local()
        self._work: dict[str, Callable[[bytes], Reply]] = {
            "/v1/systemone": self._system_one,
            "/v1/decide": lambda body: self._own(body, None),
            "/v1/tell": lambda body: self._own(body, "tell"),
            "/v1/record": lambda body: self._own(body, "record"),
            "/v1/models": lambda _: _json(system_one.models(self._handler.model)),
            "/health": self._health,
            "/metrics": self._metrics,
        }

    def answer(self, path: str, body: bytes) -> Reply:
        began, cpu = time.monotonic(), self._cpu
        cpu.began, cpu.parsing_s = time.thread_time(), 0.0
        try:
            reply = self._work[path](body)
        except EdgeDecideError as error:
            self._dispatcher.refused(self._link, error.code)
            reply = refusal(error, path)
        self._dispatcher.pacer.space_out(began)
        if len(body) > LARGE_BYTES:
            used_s = cpu.parsing_s if reply.status == 200 else time.thread_time() - cpu.began
            self._dispatcher.pacer.rest(used_s, self._stop)
        return reply

    def _parsed(self, document: object) -> object:
        if not (isinstance(document, dict) and document.get("frames")):
            self._cpu.parsing_s = time.thread_time() - self._cpu.began
        return document

    def _system_one(self, body: bytes) -> Reply:
        model = self._handler.model
        asked = system_one.parse(self._parsed(jsonlines.decode(body)), model)
        decisions = self._handler.decide(model, [each.request for each in asked], len(body))
        return _json(system_one.reply(asked, decisions, model))

    def _own(self, body: bytes, verb: str | None) -> Reply:
        def answer(document: object) -> msgspec.Struct:
            self._parsed(document)
            if verb is None:
                return self._handler.decide(
                    self._handler.model, [parse_request(document)], len(body)
                )[0]
            if not (isinstance(document, dict) and verb in document):
                raise wrong_type("the body", f'an object with "{verb}"', document)
            return self._handler.answer(document, len(body))

        reply = jsonlines.handled(body, answer)
        if not isinstance(reply, jsonlines.Refusal):
            return _json(reply)
        self._dispatcher.refused(self._link, reply.error.code)
        return _json(reply, status_of(reply.error.code))

    def _health(self, _: bytes) -> Reply:
        if self._service.fault:  # it takes no token, so it gives no detail
            raise LinkError("unhealthy", "decisions cannot be made. See `edge-decide status`")
        return _json({"status": "ok", "model": self._handler.model.id})

    def _metrics(self, _: bytes) -> Reply:
        return Reply(metrics.exposition(self._service.status()), content_type=metrics.CONTENT_TYPE)


def _json(document: object, status: int = 200) -> Reply:
    return Reply(msgspec.json.encode(document), status)

"""One service from start to stop: its links, its journal, and what it is told while it runs."""

import gc
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from importlib import metadata
from pathlib import Path

from edge_decide.device import heap
from edge_decide.errors import EdgeDecideError, LinkError, RequestError, quoted, suggestion
from edge_decide.request.values import checked_fields, checked_text
from edge_decide_bridge.dispatch import journaling
from edge_decide_bridge.links.base import Link, LinkConfig, LoadedModel, serving
from edge_decide_bridge.monitoring.health import Health
from edge_decide_bridge.monitoring.status import LinkStatus, ModelStatus, Served, Status
from edge_decide_bridge.service.config import Config
from edge_decide_bridge.service.journal_writer import JournalWriter
from edge_decide_bridge.service.model_registry import ModelRegistry
from edge_decide_bridge.service.notifier import Notifier
from edge_decide_bridge.transport.stop import Stop

_log = logging.getLogger(__name__)

_STOP_GRACE_S = 3.0
_FOLLOW_EVERY_S = 1.0
_CHECK_EVERY_S = 10.0
_ORDERS = ("status", "reload", "check", "switch")


class Supervisor:
    def __init__(self, config: Config, read_config: Callable[[], Config]) -> None:
        self.stopping, self.reloading, self.signalled = Stop(), Stop(), Stop()
        self._config, self._read_config = config, read_config
        self._notifier = Notifier()
        self._began, self._version = time.monotonic(), metadata.version("edge-decide")
        self.queueing = config.queueing
        self.has_lines = any(each.is_line for each in config.links.values())
        self._links: list[Link] = []
        self.journal: JournalWriter | None = None
        self.fault: str | None = None
        self._alarms: set[tuple[str, str]] = set()

    def run(self) -> None:
        self._registry = ModelRegistry(self._config)
        with ExitStack() as opened:
            self._open(opened)
            state = _state_of(self._links)
            gc.freeze()  # else each full collection walks every library, and stalls all links
            with serving(self._links, self._registry.dispatcher) as workers:
                keeper = threading.Thread(target=self._keep_models, name="models", daemon=True)
                keeper.start()
                _log.info("ready: %s%s", self._models_in_words(), state)
                self._notifier.send(READY=1, STATUS=self._models_in_words())
                self._watch([*workers, keeper])
                self._notifier.send(STOPPING=1)
                self.log_counters()
                deadline = threading.Timer(_STOP_GRACE_S, self._abandon)
                deadline.start()
            deadline.cancel()

    def obey(self, document: object) -> Status | Served:
        fields = checked_fields(document, "an order", ("service", "folder", "manifest", "force"))

        def path(key: str) -> Path:
            if "\0" in (text := checked_text(fields.get(key), f'"{key}"')):
                raise RequestError("bad_request", f"{quoted(text)} is no path")
            return Path(os.path.realpath(text))

        match order := checked_text(fields["service"], '"service"'):
            case "status":
                return self.status()
            case "reload":
                return self._reload()
            case "check":
                insist = fields.get("force") is True
                return Served(self._registry.check(path("folder"), path("manifest"), insist=insist))
            case "switch":  # whoever installed it has had it checked, or has insisted
                return Served(self._registry.switch(path("folder"), insist=True))
        raise RequestError(
            "bad_request", f"{quoted(order)} is no order; {suggestion(order, _ORDERS)}"
        )

    def status(self) -> Status:
        registry = self._registry
        links, by_link = registry.links.values(), registry.by_link
        processes = [os.getpid(), *filter(None, (link.pid for link in self._links))]
        return Status(
            self._version,
            os.getpid(),
            round(time.monotonic() - self._began, 1),
            sum(map(heap.resident_bytes, processes)),
            self.fault,
            list(dict.fromkeys(map(_model_status, by_link.values()))),
            registry.switches,
            registry.refusals,
            registry.last_refusal,
            [self._link_status(link, by_link[link.name]) for link in links],
            self.journal.status() if self.journal else None,
        )

    def log_counters(self) -> None:
        for link in self._links:
            if link.counters:
                _log.info("%s: %s", link.name, link.counters)

    def _open(self, opened: ExitStack) -> None:
        def add(key: str, config: LinkConfig) -> None:
            self._links.append(link := opened.enter_context(closing(config.open(self))))
            self._registry.attach(key, link)

        links = self._config.links
        if "socket" in links:  # a second service should first hear that this one is running
            add("socket", links.pop("socket"))
        if settings := self._config.journal:
            self.journal = opened.enter_context(closing(JournalWriter(settings)))
            dispatcher, append = self._registry.dispatcher, self.journal.append
            journaling.attach(dispatcher, append, keeps_decisions=settings.decisions)
        for key, config in links.items():
            add(key, config)

    def _watch(self, threads: Sequence[threading.Thread]) -> None:
        health, watchdog_s = Health(self._registry.dispatcher), self._notifier.watchdog_s
        trimmer = heap.Trimmer()
        while not self._is_stopped_within(min(watchdog_s / 3 or math.inf, _CHECK_EVERY_S)):
            trimmer.trim_if_grown()
            ended = [
                f"{each.name}: its thread has ended" for each in threads if not each.is_alive()
            ]
            ended += [x.failure.message for x in self._links if x.failure and x.pid is not None]
            self._log_drift()
            models = {each.model for each in self._registry.by_link.values()}
            fault = ended[0] if ended else health.fault(models)
            if fault and not self.fault:
                _log.error("cannot decide: %s", fault)
            self.fault = fault
            if fault:
                self._notifier.send(STATUS=f"cannot decide: {fault}")
            elif watchdog_s:
                self._notifier.send(WATCHDOG=1, STATUS=self._models_in_words())

    def _log_drift(self) -> None:
        dispatcher = self._registry.dispatcher
        alarms = {(x.name, alarm) for x in self._links for alarm in dispatcher.drift(x.name).alarms}
        for link, alarm in sorted(alarms - self._alarms):
            _log.warning("%s: drift in its %s. See `edge-decide status`", link, alarm)
        self._alarms = alarms

    def _is_stopped_within(self, seconds: float) -> bool:
        end = time.monotonic() + seconds
        while not self.stopping.wait(0):
            if not self.signalled.wait(end - time.monotonic()):
                return False
            self.signalled.clear()
        return True

    def _keep_models(self) -> None:
        while True:
            if self.reloading.wait(_FOLLOW_EVERY_S):
                self.reloading.clear()
                with suppress(EdgeDecideError):  # the registry has logged it
                    self._reload()
            self._registry.follow()

    def _reload(self) -> Served:
        self._notifier.send(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)
        try:
            self._registry.reload(self._config_to_reload)
        finally:
            self._notifier.send(READY=1, STATUS=self._models_in_words())
        _log.info("reloaded: %s", self._models_in_words())
        return Served(list(self._registry.by_link))

    def _config_to_reload(self) -> Config:
        config = self._read_config()
        changed = [key for key, now in config.wiring.items() if now != self._config.wiring[key]]
        changed = changed or [*filter(None, (link.outdated() for link in self._links))]
        if changed:
            cause = f"a reload changes only models and menus, and not {' or '.join(changed)}"
            raise LinkError("bad_config", f"{cause}. Restart the service")
        return config

    def _models_in_words(self) -> str:
        ids = dict.fromkeys(each.model.id for each in self._registry.by_link.values())
        return f"model {' and '.join(ids)}"

    def _link_status(self, link: Link, loaded: LoadedModel) -> LinkStatus:
        traffic = link.traffic(self._registry.dispatcher)
        failure = link.failure.message if link.failure else None
        counted = traffic, link.counters, self._registry.dispatcher.drift(link.name)
        return LinkStatus(link.name, link.kind, loaded.model.id, failure, *counted, link.last)

    def _abandon(self) -> None:
        """A huge request can take a minute, and its thread cannot be interrupted."""
        _log.warning("stopped with a request unanswered")
        for link in self._links:
            link.close()
        if self.journal:
            self.journal.close()
        os._exit(0)


def _state_of(links: Sequence[Link]) -> str:
    """A missing port is waited for. It is an error if no link has a better prospect."""
    failed = {link.name: link.failure for link in links if link.failure}
    failures = list(failed.values())
    working = [link.name for link in links if link.name not in failed]
    is_hopeless = not working and all(failure.code != "port_missing" for failure in failures)
    for failure in failures[:-1] if is_hopeless else failures:
        _log.error("%s: %s", failure.code, failure)
    if is_hopeless:
        raise failures[-1]
    parts = {" on ": working, ", waiting for ": list(failed)}
    return "".join(words + ", ".join(names) for words, names in parts.items() if names)


def _model_status(loaded: LoadedModel) -> ModelStatus:
    path = None if loaded.bundle.is_stock else str(loaded.folder)
    return ModelStatus(
        loaded.model.id, loaded.model.manifest.head, loaded.backend, path, loaded.damage
    )

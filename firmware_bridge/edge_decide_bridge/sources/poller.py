"""A Modbus poller, for equipment that cannot ask: it reads, and then records or decides."""

import logging
import termios
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from edge_decide.errors import LinkError, RequestError, quoted, require
from edge_decide.request.request import Request, Situation, parse_question, parse_situation
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.dispatch.feedback import Feedback
from edge_decide_bridge.links.base import Link, LinkConfig, Service
from edge_decide_bridge.links.modbus.facts import Address, Register
from edge_decide_bridge.links.source import Source, check_fact_names, check_name, ticks
from edge_decide_bridge.protocol.settings import LineSettings
from edge_decide_bridge.transport import tcp
from edge_decide_bridge.transport.stop import Stop

_log = logging.getLogger(__name__)

_Table = Literal["holding", "input", "coil", "discrete"]
_READS = {
    "holding": "read_holding_registers",
    "input": "read_input_registers",
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
}
_MOST_READ = 125


class Polled(Register, frozen=True, kw_only=True):
    table: _Table = "holding"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.table in ("coil", "discrete") and len(self.addresses) > 1:
            raise _bad(f"{quoted(self.name)} is one bit. Give it the type uint16")


class PollerConfig(Struct, LinkConfig, frozen=True, kw_only=True):
    name: str = "poller"
    address: str | int | None = None
    port: str | None = None
    baud: int = 19200
    framing: str = "8E1"
    unit: Annotated[int, Meta(ge=0, le=255)] = 1
    every_ms: Annotated[float, Meta(ge=1, le=86_400_000)] = 1000
    timeout_ms: Annotated[float, Meta(ge=1, le=60_000)] = 500
    facts: Annotated[tuple[Polled, ...], Meta(min_length=1)]
    record: str | None = None
    """The fact that says what the equipment did. It is then recorded, and nothing is decided."""
    label: str | None = None
    """Or, to record, the one label of all that is read."""
    write_register: Address | None = None
    heartbeat_register: Address | None = None
    menu: str = ""
    model: str | None = None

    example = """
        # It reads equipment over Modbus, and decides. It writes only to a register named here.
        #[[poller]]
        #address = "192.0.2.8:502"  # or for RTU, port = "/dev/serial/by-id/usb-example"
        #every_ms = 1000
        #facts = [{ name = "pressure", register = 0, type = "int16", scale = 0.01 }]
        #write_register = 50  # gets the choice, counted from 1, or 0 for none
    """

    def __post_init__(self) -> None:
        check_name(self.name)
        check_fact_names([each.name for each in self.facts])
        LineSettings(baud=self.baud, framing=self.framing)
        if (self.address is None) == (self.port is None) or (self.port and not self.unit):
            raise _bad("give a poller an address for TCP, or a port and a unit from 1 for RTU")
        if self.address is not None:
            tcp.parse_address(str(self.address))
        written = [at for at in (self.write_register, self.heartbeat_register) if at is not None]
        read = {at for each in self.facts if each.table == "holding" for at in each.addresses}
        if read.intersection(written) or len({*written}) < len(written):
            raise _bad("a register that the poller writes has another use too. Give it its own")
        if sum(map(bool, (self.record, self.label, written))) > 1:
            raise _bad("give only one of record, label and registers to write")
        if self.record and not any(x.name == self.record and x.names for x in self.facts):
            raise _bad(f"record is {quoted(self.record)}. Name one of the facts that has names")

    def check(self, *, on_device: bool) -> None:
        if on_device:
            require("pymodbus", "modbus", "Modbus")

    def open(self, service: Service) -> Link:
        self.check(on_device=True)
        return Poller(self)

    @property
    def ports(self) -> tuple[str, ...]:
        return (self.port,) if self.port else ()


class Poller(Source):
    kind = "poller"

    def __init__(self, config: PollerConfig) -> None:
        self.name, self._config, self._blocks = config.name, config, [*_blocks(config.facts)]
        self._client = _client(config)
        self._failed: LinkError | None = None
        self._is_silent = False

    def join(self, dispatcher: Dispatcher) -> None:
        if not (self._config.record or self._config.label):
            dispatcher.sources.append(self.name)
            dispatcher.expect(self.name, self._config.menu, [x.name for x in self._config.facts])

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        config = self._config
        for beat, _ in enumerate(ticks(config.every_ms / 1000, stop)):
            self._failed, self._is_silent, choice = None, False, 0
            facts = self._read()
            with self.noting_errors(dispatcher):
                if config.record or config.label:
                    self._record(dispatcher, facts)
                elif decided := self.decide(dispatcher, config.menu, parse_situation(facts)).choice:
                    choice = dispatcher.menu(self.name, config.menu).answers.index(decided) + 1
            if self._write(config.write_register, choice):
                self._write(config.heartbeat_register, beat % 2**16)
            self._note_state()
            if self._is_silent:  # on RTU, a late reply would pass for that of the next request
                stop.wait(config.timeout_ms / 1000)
        if not self._is_silent:
            self._write(config.write_register, 0)

    def close(self) -> None:
        self._client.close()

    def _read(self) -> dict[str, float | str | None]:
        """Every fact is read anew or has failed."""
        facts = dict[str, float | str | None].fromkeys(x.name for x in self._config.facts)
        for block in self._blocks:
            start, end = block[0].register, max(each.addresses.stop for each in block)
            table = block[0].table
            if reply := self._call(_READS[table], start, count=end - start):
                words = reply.bits if table in ("coil", "discrete") else reply.registers
                if len(words) >= end - start:
                    for each in block:
                        facts[each.name] = each.read([words[at - start] for at in each.addresses])
        return facts

    def _record(self, dispatcher: Dispatcher, facts: dict[str, float | str | None]) -> None:
        config = self._config
        label = facts.pop(config.record) if config.record else config.label
        if label is None:
            cause = f"{quoted(config.record)} was not read, or has no name, so nothing was recorded"
            raise RequestError("bad_reading", f"{cause}. Check its register and its names")
        names = next((x.names for x in config.facts if x.name == config.record), [label])
        question = parse_question({"options": [*dict.fromkeys(names)]})
        situation: Situation = parse_situation(facts, may_be_empty=dispatcher.has_camera(self.name))
        request = dispatcher.with_picture(self.name, Request(situation, question, stream=self.name))
        Feedback(dispatcher, self.name).record(request, "rule", str(label))

    def _write(self, address: int | None, value: int) -> bool:
        return address is None or bool(self._call("write_register", address, value))

    def _call(self, function: str, address: int, *values: int, **more: int) -> Any:
        """The reply, or None. After a silence, the rest of the round is not tried."""
        from pymodbus.exceptions import ModbusException

        if self._is_silent:
            return None
        try:
            call = getattr(self._client, function)
            if not (reply := call(address, *values, device_id=self._config.unit, **more)).isError():
                return reply
            cause = f"refuses register {address}, with exception {reply.exception_code}"
            advice = "Check its table, and that its address is counted from 0"
        except (ModbusException, OSError, termios.error):
            self._client.close()
            self._is_silent = True
            cause, advice = "does not answer", "Check its cable, its address and its unit"
        message = f"the equipment of {quoted(self.name)} {cause}. {advice}"
        self._failed = self._failed or LinkError("port_missing", message)
        return None

    def _note_state(self) -> None:
        before, self.failure = self.failure, self._failed
        if self.failure and str(before) != str(self.failure):
            _log.error("%s", self.failure)
        elif before and not self.failure:
            _log.info("%s: the equipment answers again", self.name)


def _blocks(facts: Sequence[Polled]) -> Iterator[list[Polled]]:
    """Neighbours are read together. No gap is read, since equipment may refuse it."""
    block, end = list[Polled](), 0
    for each in sorted(facts, key=lambda each: (each.table, each.register)):
        is_beside = block and each.table == block[0].table and each.register <= end
        if block and not (is_beside and each.addresses.stop - block[0].register <= _MOST_READ):
            yield block
            block, end = [], 0
        block.append(each)
        end = max(end, each.addresses.stop)
    yield block


def _client(config: PollerConfig) -> Any:
    from pymodbus.client import ModbusSerialClient, ModbusTcpClient

    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log every round
    patience: dict[str, Any] = {"timeout": config.timeout_ms / 1000, "retries": 0}
    if config.port:
        bits, parity, stop_bits = tuple(config.framing.upper())
        framing: dict[str, Any] = {
            "bytesize": int(bits),
            "parity": parity,
            "stopbits": int(stop_bits),
        }
        return ModbusSerialClient(config.port, baudrate=config.baud, **framing, **patience)
    host, port = tcp.parse_address(str(config.address))
    return ModbusTcpClient(host or tcp.LOOPBACK, port=port, **patience)


def _bad(message: str) -> LinkError:
    return LinkError("bad_setting", message)

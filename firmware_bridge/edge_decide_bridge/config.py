"""The service's config file: its links, and its named menus."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from edge_decide import limits
from edge_decide.errors import EdgeDecideError, LinkError, quoted
from edge_decide.values import checked_fields, checked_text, wrong_type
from edge_decide_bridge.menus import MENU_FIELDS, LinkMenu, check_name
from edge_decide_bridge.settings import LineSettings

VERSION = 1

_Line = TypeVar("_Line", bound=LineSettings)


class SerialConfig(LineSettings, frozen=True, kw_only=True):
    port: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.port.strip() or "*" in self.port:  # such a port would be waited for in vain
            advice = "Give its whole name; a pattern matches only once it is plugged in"
            raise LinkError("bad_setting", f"{quoted(self.port)} is no serial port. {advice}")


class TcpConfig(LineSettings, frozen=True, kw_only=True):
    """Its baud rate is that of the serial server's far side, for timing a half-duplex line."""

    address: str | int
    allow: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.direction != "auto":
            raise LinkError("bad_setting", "TCP has no RTS. Set direction in the serial server")


@dataclass
class Config:
    serial: list[SerialConfig] = field(default_factory=list)
    tcp: list[TcpConfig] = field(default_factory=list)
    socket: str | None = None
    menus: dict[str, LinkMenu] = field(default_factory=dict)


def read_config(path: Path) -> Config:
    with blaming(str(path)):
        with path.open("rb") as file:
            if len(data := file.read(limits.REQUEST_BYTES + 1)) > limits.REQUEST_BYTES:
                raise limits.too_many_bytes("it")
        try:
            document = msgspec.toml.decode(data.decode("utf-8-sig"))
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise _bad(f"{error}. Write it as TOML, and save it as UTF-8") from None
        given = checked_fields(document, "it", ("version", "serial", "tcp", "socket", "menus"))
        if given.get("version") != VERSION:
            raise _bad(f"this release reads a config that begins with `version = {VERSION}`")
        return Config(
            _lines(given, "serial", SerialConfig),
            _lines(given, "tcp", TcpConfig),
            os.path.expanduser(checked_text(given.get("socket", ""), '"socket"')) or None,  # noqa: PTH111
            _menus(given.get("menus", {})),
        )


@contextmanager
def blaming(place: str) -> Iterator[None]:
    try:
        yield
    except EdgeDecideError as error:
        raise _bad(f"{place}: {error}") from None
    except msgspec.ValidationError as error:
        advice = "Check its spelling, and that only a text has quotes"
        raise _bad(f"{place}: {str(error).replace('$.', '')}. {advice}") from None


def _lines(given: Mapping[str, Any], key: str, kind: type[_Line]) -> list[_Line]:
    tables = given.get(key, [])
    if not isinstance(tables, list):
        raise _bad(f"begin each such link with [[{key}]], in double brackets")
    lines = []
    for number, table in enumerate(tables, start=1):
        with blaming(f"[[{key}]] number {number}"):
            lines.append(msgspec.convert(checked_fields(table, "it", kind.__struct_fields__), kind))
    return lines


def _menus(tables: object) -> dict[str, LinkMenu]:
    if not isinstance(tables, dict):
        raise wrong_type('"menus"', "tables such as [menus.alarms]", tables)
    menus = {}
    for name, table in tables.items():
        with blaming(f"the menu {quoted(name)}"):
            check_name(name)
            menus[name] = LinkMenu(**checked_fields(table, "it", MENU_FIELDS))
    return menus


def _bad(message: str) -> LinkError:
    return LinkError("bad_config", message)

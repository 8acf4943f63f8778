"""`edge-decide registers`"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import click

from edge_decide.bundles import loader
from edge_decide.bundles.manifest import Manifest
from edge_decide.cli import shared
from edge_decide.errors import LinkError, quoted
from edge_decide_bridge.links.modbus.layout import Layout, layout_for, rows_of
from edge_decide_bridge.links.modbus.link import ModbusConfig
from edge_decide_bridge.protocol.menus import LinkMenu
from edge_decide_bridge.service.config import read_config
from edge_decide_bridge.system.config_text import toml_value

_COLUMNS = ("address", "written_by", "type", "meaning")


@click.command()
@shared.model_argument
@click.option("--model", metavar="DIR", help="Propose a map that suits this model.")
@click.option("--config", type=Path, help="Print the map of each [[modbus]] table there.")
@click.option("--toml", is_flag=True, help="Print the proposed map as a table for the config.")
@shared.json_option
def registers(config: Path | None, toml: bool, as_json: bool, **given: Any) -> None:
    """Print the Modbus register map, for the PLC's programmer."""
    named = shared.named_once(**given)
    if (config and (named or toml)) or (toml and as_json):
        raise click.UsageError("give a model with --toml or --json, or else --config")
    maps = [*_configured(config)] if config else [_proposed(named)]
    if as_json:
        shared.print_json(
            [[dict(zip(_COLUMNS, x, strict=True)) for x in rows_of(*m)] for m in maps]
        )
    elif toml:
        print(*as_toml(maps[0][0]), sep="\n")
    else:
        for each in maps:
            print(*_table(*each), sep="\n")
        if not config:
            shared.note("The service uses this map once the table from --toml is in its config.")


def as_toml(layout: Layout, address: int = 5502) -> Iterator[str]:
    yield f"[[modbus]]\naddress = {address}\nopen_words = {layout.open_words}\nfacts = ["
    for each in layout.facts:
        keys = {
            "name": each.name,
            "register": each.register,
            "type": each.type,
            "names": each.names,
        }
        pairs = (f"{key} = {toml_value(value)}" for key, value in keys.items() if value)
        yield f"  {{ {', '.join(pairs)} }},"
    yield "]"


def _table(layout: Layout, options: Sequence[str]) -> Iterator[str]:
    yield "Holding registers. Addresses count from 0; a PLC may show address 100 as 40101."
    for address, writer, kind, meaning in rows_of(layout, options):
        yield f"{address:>5}  {writer:<8}{kind:<26}{meaning}"


def _proposed(model: str | None) -> tuple[Layout, Sequence[str]]:
    manifest = loader.find_bundle(model, None).manifest
    if not (manifest.question and manifest.schema):
        advice = "Name one that was trained on a table, or write the facts and give --config"
        raise LinkError("bad_setting", f"this model has no facts and options of its own. {advice}")
    return layout_for(manifest.schema, len(manifest.order)), manifest.order


def _configured(path: Path) -> Iterator[tuple[Layout, Sequence[str]]]:
    config = read_config(path)
    if not config.tables["modbus"]:
        raise LinkError("bad_config", f"{path} has no [[modbus]] table. Write one with --toml")
    for link in cast(list[ModbusConfig], config.tables["modbus"]):
        manifest: Manifest = loader.find_bundle(link.model or config.model, None).manifest
        if link.menu and link.menu not in config.menus:
            raise LinkError("bad_config", f"{path} has no menu {quoted(link.menu)}. Add it")
        menu = config.menus.get(link.menu, LinkMenu())
        yield link, menu.completed(manifest.question, manifest.order).answers

"""The commented config that `service install` writes. No I/O."""

import inspect
import json
import re
from typing import cast

from msgspec import Struct, structs

from edge_decide_bridge import places
from edge_decide_bridge.links import config_type
from edge_decide_bridge.service.config import VERSION, Config

_GENERAL = """\
# The settings of edge-decide. Those that are commented out show their defaults, or an example.
# After changing a model or a menu:  sudo systemctl reload edge-decide
# After any other change:            sudo systemctl restart edge-decide
# After changing a path:             sudo edge-decide service install
version = {version}

# For programs on this device, `edge-decide status` and `edge-decide model install`.
# Only root and the group edge-decide may use it.
socket = {socket}

# The model of every link that names none. `edge-decide model install` puts it here.
#model = "/var/lib/edge-decide/model"
#socket_model = "/var/lib/edge-decide/model"
#backend = "onnx-int8"  # `edge-decide bench --tune` finds these two
#threads = 1  # for each encoder pass

# Each link decides this many requests at once. One that would wait longer gets `busy`.
#workers = 4
#max_wait_ms = 1000

# To use a table below, uncomment its [name] too. A link's table may also have its own `model`.
"""
_JOURNAL = f"""\
# The journal holds your machine's data, so it is off unless this table is uncommented.
#[journal]
#path = "{places.JOURNAL}"
#max_mb = 256  # beyond this, the oldest entries go, but never an operator's answers
#flush_s = 2  # a power cut loses nothing older
#decisions = true  # false keeps only the answers that the machine reports
"""
_MENUS = """\
# A named menu lets a PLC send only its values, as in DECIDE|alarms|the belt is squealing
#[menus.alarms]
#options = ["tension the belt", "refill the oil"]
"""


def config_text(config: Config) -> str:
    """With the links and the journal of `config` switched on."""
    sections = [
        _GENERAL.format(version=VERSION, socket=toml_value(config.socket or str(places.SOCKET)))
    ]
    for kind, tables in config.tables.items():
        example = inspect.cleandoc(config_type(kind).example) + "\n"
        sections += [_filled_in(example, cast(Struct, table)) for table in tables] or [example]
    sections.append(_filled_in(_JOURNAL, config.journal) if config.journal else _JOURNAL)
    return "\n".join([*sections, _MENUS])


def _filled_in(example: str, table: Struct) -> str:
    """In place, so that a key which is uncommented later belongs to this table."""
    text = example.replace("\n#[", "\n[")
    for field in structs.fields(table):
        if (value := getattr(table, field.name)) != field.default:
            before, *after = re.split(f"^#{field.name} = .*\n", text, flags=re.MULTILINE)
            text = "".join([before, f"{field.name} = {toml_value(value)}\n", *after])
    return text


def toml_value(value: object) -> str:
    """JSON's strings, numbers, booleans and lists are TOML's too, but for DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

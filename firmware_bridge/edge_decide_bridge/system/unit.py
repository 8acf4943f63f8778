"""The text of the systemd unit, and of the files that make its user and its folders. No I/O."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from edge_decide.bundles.bundle import INSTALLED_MODEL
from edge_decide.errors import LinkError, quoted
from edge_decide_bridge.places import CONFIG, NAME

MARK = "# Written by `edge-decide service install`, which will write it again."

# The unit sees these as empty, so what it needs of them is bound in.
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")

_UNIT = """\
{mark}
# Put your own changes in a drop-in, with `systemctl edit {name}`.

[Unit]
Description=edge-decide: decisions for a machine
RequiresMountsFor={models}
# Nobody is there to start it again.
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={python} -I -m edge_decide serve --config {config}
ExecReload={python} -I -m edge_decide service reload
Restart=always
RestartSec=2
TimeoutStartSec=300
TimeoutStopSec=20
WatchdogSec=30
# It stops its HTTP process itself.
KillMode=mixed
SyslogIdentifier={name}
Environment=ORT_DISABLE_TELEMETRY=1 HF_HUB_OFFLINE=1 PYTHONFAULTHANDLER=1

User={name}
Group={name}
SupplementaryGroups=dialout
UMask=0027
RuntimeDirectory={name}
RuntimeDirectoryMode=0755
# A core dump would hold the machine's data.
LimitCORE=0

# PrivateDevices would hide the serial ports. USB ones (188, 166) go by number, since a name
# matches only if an adapter was plugged in at the start.
DevicePolicy=closed
DeviceAllow=char-tty* rw
DeviceAllow=char-188 rw
DeviceAllow=char-166 rw
DeviceAllow=char-204 rw

ProtectSystem=strict
ProtectHome=tmpfs
PrivateTmp=yes
{paths}
CapabilityBoundingSet=
NoNewPrivileges=yes
LockPersonality=yes
MemoryDenyWriteExecute=yes
PrivateIPC=yes
PrivateMounts=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
RemoveIPC=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
SystemCallFilter=@system-service
SystemCallFilter=~@privileged @resources
# HTTP lowers its own priority, and leaves a core free.
SystemCallFilter=setpriority sched_setaffinity
{gpu}{camera}
[Install]
WantedBy=multi-user.target
"""

_FOR_A_GPU = f"""
# The GPU's devices differ from one JetPack to the next, so their groups say what it may open.
DeviceAllow=char-* rw
SupplementaryGroups=video render
# CUDA compiles code as it runs, and TensorRT takes minutes over the engine that it keeps here.
MemoryDenyWriteExecute=no
TimeoutStartSec=1800
CacheDirectory={NAME}
"""

_FOR_A_CAMERA = """
# Video4Linux.
DeviceAllow=char-81 rw
SupplementaryGroups=video
"""

ACCOUNT = f"""\
{MARK}
u {NAME} - "edge-decide service"
m {NAME} dialout
"""


def unit_text(
    python: PurePath,
    read: Iterable[PurePath],
    written: Iterable[PurePath],
    *,
    uses_gpu: bool,
    uses_camera: bool,
) -> str:
    lines = [
        f"BindReadOnlyPaths={_word(path, '-')}" for path in _outermost(read) if is_hidden(path)
    ]
    lines += [
        f"{'BindPaths' if is_hidden(path) else 'ReadWritePaths'}={_word(path, '-')}"
        for path in _outermost(written)
    ]
    return _UNIT.format(
        mark=MARK,
        name=NAME,
        models=INSTALLED_MODEL,
        python=_word(python),
        config=CONFIG,
        gpu=_FOR_A_GPU * uses_gpu,
        camera=_FOR_A_CAMERA * uses_camera,
        paths="".join(f"{line}\n" for line in lines),
    )


def folders_text(folders: Sequence[PurePath]) -> str:
    """Not StateDirectory, which would keep the service from starting where it cannot be made."""
    return "\n".join([MARK, *(f"d {_word(path)} 0750 {NAME} {NAME}" for path in folders), ""])


def is_hidden(path: PurePath) -> bool:
    return any(path.is_relative_to(hidden) for hidden in _HIDDEN)


def _outermost(paths: Iterable[PurePath]) -> list[PurePath]:
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(path.parents))


def _word(path: PurePath, prefix: str = "") -> str:
    """systemd quotes differently from key to key, so what it could misread is refused."""
    text = str(path)
    if not text.isprintable() or any(mark in text for mark in "\"'\\$:"):
        advice = "Use a path with no quote, backslash, $, colon or control character"
        raise LinkError("bad_setting", f"{quoted(text)} cannot go into a unit file. {advice}")
    text = prefix + text.replace("%", "%%")
    return f'"{text}"' if " " in text else text

"""`edge-decide firmware`"""

from pathlib import Path

import click

from edge_decide.errors import EdgeDecideError

LIBRARY = Path(__file__).parents[1] / "c"
MICROPYTHON = LIBRARY.with_name("micropython") / "client.py"


@click.command()
@click.argument("folder", type=Path, metavar="DIR")
@click.option("--force", is_flag=True, help="Replace files there that differ.")
def firmware(folder: Path, force: bool) -> None:
    """Write out the clients: a C library for CMake, Arduino and PlatformIO, and MicroPython's."""
    sources = sorted(path for path in LIBRARY.rglob("*") if path.is_file())
    files = {folder / path.relative_to(LIBRARY): path.read_bytes() for path in sources}
    files[folder / "micropython/edge_decide.py"] = MICROPYTHON.read_bytes()
    differing = [
        path for path, data in files.items() if path.exists() and path.read_bytes() != data
    ]
    if differing and not force:
        raise EdgeDecideError(
            "cannot_write",
            f"this would replace {', '.join(map(str, differing))}, so nothing was written. "
            "Choose a folder of its own for the library, or pass --force",
        )
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        print(path)

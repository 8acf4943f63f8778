"""`edge-decide review`"""

import functools
import secrets
import signal
import socket
import sys
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec
import platformdirs
from msgspec import UNSET, UnsetType

from edge_decide.access import Readers
from edge_decide.cli import shared
from edge_decide.device.priority import yield_the_cpu
from edge_decide.errors import LinkError, counted, printable, quoted, require
from edge_decide.files import replacing
from edge_decide.model import load_model
from edge_decide_models.review import views
from edge_decide_models.review.desk import Desk
from edge_decide_models.review.site import Site

if TYPE_CHECKING:
    from edge_decide_models.review.retraining import Comparison, Marks


class _PageByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_named = args and args[0] in (*self.commands, "--help", "-h")
        return super().parse_args(ctx, args if is_named else ["page", *args])


@click.group(cls=_PageByDefault)
def review() -> None:
    """Label a journal, train again, compare and roll out: on a page, or by these commands."""


def _at_a_site(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--journal", type=Path, metavar="DIR", help="By default the service's.")
    @click.option(
        "--folder", type=Path, metavar="DIR", help="Of the model. By default as it serves."
    )
    @click.option("--socket", type=Path, metavar="PATH", help="The service's.")
    @click.option("--link", metavar="NAME", help="Only this link's decisions.")
    @functools.wraps(command)
    def found(
        journal: Path | None,
        folder: Path | None,
        socket: Path | None,
        link: str | None,
        **rest: Any,
    ) -> None:
        site = Site.found(rest.pop("named", None) or journal, folder, socket, link)
        status = site.status()
        if not status or any(each["line"] for each in status["links"]):
            yield_the_cpu()
        command(site, **rest)

    return found


_retraining = shared.options(
    click.option(
        "--data", type=Path, multiple=True, help="The model's earlier data, if it has moved."
    ),
    click.option("--label", metavar="COLUMN", help="Of that data, if the model does not say."),
    click.option(
        "--out", type=Path, metavar="DIR", help="For the candidate. By default in your cache."
    ),
)
_by = click.option("--by", metavar="NAME", help="Who says so. By default your user's name.")
_as_item = click.option("--item", is_flag=True, help="Also its twins, or its stretch of time.")


@review.command()
@click.argument("named", metavar="[JOURNAL]", type=Path, required=False)
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True)
@_retraining
@_at_a_site
def page(
    site: Site, port: int, data: tuple[Path, ...], label: str | None, out: Path | None
) -> None:
    """Serve the page. This is the default."""
    for library in ("starlette", "uvicorn"):
        require(library, "http", "the review page")
    import uvicorn

    from edge_decide_models.review.actions import Actions
    from edge_decide_models.review.app import Application

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = f"cannot listen on port {port}: {error.strerror}"
        raise LinkError("bad_setting", f"{cause}. Give another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    more = [f"--data={path.absolute()}" for path in data] + [f"--label={label}"] * bool(label)
    token = secrets.token_urlsafe(24)
    with closing(Actions(site, (out or _candidate(site)).absolute(), more, shared.note)) as actions:
        print(f"open http://127.0.0.1:{listener.getsockname()[1]}/{token}/", flush=True)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that a training ends with it
        settings = uvicorn.Config(
            Application(actions, token),
            ws="none",
            lifespan="off",
            log_level="error",
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        uvicorn.Server(settings).run([listener])


@review.command()
@shared.options(shared.count_option("--most", "How many items to list.", 20), shared.json_option)
@_at_a_site
def queue(site: Site, most: int, as_json: bool) -> None:
    """List what to label, the most useful first."""
    desk = Desk(site, shared.note)
    desk.look()
    waiting = desk.waiting()
    entries = ((item, desk.entry_at(item.places[item.shown])) for item in waiting[:most])
    listed: list[dict[str, Any]] = [
        views.entry_view(x.id, entry) | {"ids": [p.id for p in x.places]}
        for x, entry in entries
        if entry
    ]
    if as_json:
        shared.print_json({"waiting": len(waiting), "items": listed})
        return
    for view in listed:
        guesses = ", ".join(f"{name} {share:.0%}" for name, share in view["likeliest"])
        verdict = f"{view['reason'] or 'chose'}: {printable(guesses)}"
        print(f"{view['id']}  x{len(view['ids']):<4}{_said(view)}  {verdict}")
    shared.note(f"{counted(len(waiting), 'item')} to label")


@review.command("label")
@click.argument("entry", metavar="ID")
@click.argument("answer", required=False)
@click.option("--none", "fits_none", is_flag=True, help="No option fits.")
@click.option("--new", "may_add", is_flag=True, help="ANSWER is an option that was not offered.")
@shared.options(_as_item, _by, shared.json_option)
@_at_a_site
def give(site: Site, answer: str | None, fits_none: bool, **rest: Any) -> None:
    """Label an entry, or put its label right."""
    if (answer is None) != fits_none:
        raise click.UsageError("give either an ANSWER or --none")
    _label(site, answer, **rest)


@review.command()
@click.argument("entry", metavar="ID")
@shared.options(_by, shared.json_option)
@_at_a_site
def unlabel(site: Site, **rest: Any) -> None:
    """Take the label of an entry or an item away."""
    _label(site, UNSET, may_add=False, item=False, **rest)


@review.command("labels")
@shared.json_option
@_at_a_site
def list_labels(site: Site, as_json: bool) -> None:
    """List the labels that stand, with who gave them and when."""
    given = Desk(site, shared.note).labels().values()
    counts = Counter(label.item for label in given)
    listed = [views.label_view(x, counts[x.item]) for x in {x.item: x for x in given}.values()]
    if as_json:
        shared.print_json({"labels": listed})
    for view in listed * (not as_json):
        said = f"{_said(view)}  {_name(view['answer'], '(none fits)')}"
        who = f"by {printable(view['by'])} at {view['labelled']}"
        print(f"{view['id']}  x{view['count']:<4}{said}  {who}")


@review.command()
@shared.options(_retraining, shared.json_option)
@_at_a_site
def retrain(
    site: Site, data: tuple[Path, ...], label: str | None, out: Path | None, as_json: bool
) -> None:
    """Train on the model's earlier data and the labels, and compare it with the old model."""
    from edge_decide_models.review import retraining  # slow to load

    stored = (out := (out or _candidate(site)).absolute()) / "comparison.json"
    stored.unlink(missing_ok=True)
    found = retraining.retrain(site, out, data, {"label": label} if label else {}, shared.note)
    with replacing(stored, Readers()) as file:
        file.write(msgspec.json.encode(found))
    shared.print_json(found) if as_json else print(*_in_words(found), sep="\n")


@review.command()
@click.argument("model")
@shared.json_option
@_at_a_site
def shadow(site: Site, model: str, as_json: bool) -> None:
    """Run MODEL beside the service on live requests, and show where it differs. Ctrl-C ends it."""
    from edge_decide_models.review import shadow as following

    for news in following.shadow(site, load_model(model)):
        if as_json:
            shared.print_json(news)
        elif change := news["change"]:
            print(f"{news['differ']} of {news['seen']} differ  {_change(change)}")
        sys.stdout.flush()


def _candidate(site: Site) -> Path:
    name = f"candidate-{zlib.crc32(f'{site.journal} {site.folder}'.encode(errors='replace')):08x}"
    return platformdirs.user_cache_path("edge-decide") / name


def _label(
    site: Site,
    answer: str | UnsetType | None,
    entry: str,
    item: bool,
    by: str | None,
    may_add: bool,
    as_json: bool,
) -> None:
    desk = Desk(site, shared.note)
    if item:
        desk.look()
    ids = [label.id for label in desk.label(entry, answer, by, may_add=may_add)]
    verb = "unlabelled" if answer is UNSET else "labelled"
    shared.print_json({"ids": ids}) if as_json else print(f"{verb} {counted(len(ids), 'decision')}")


def _said(view: dict[str, Any]) -> str:
    return quoted(view["text"]) if view["text"] else "a picture"


def _name(answer: str | None, otherwise: str = "(abstains)") -> str:
    return otherwise if answer is None else printable(answer)


def _change(view: dict[str, Any]) -> str:
    return f"{_said(view)}: {_name(view['before'])} -> {_name(view['after'])}"


def _in_words(found: "Comparison") -> list[str]:
    def row(title: str, marks: "Marks") -> str:
        shares = (marks.accuracy, marks.coverage, marks.precision)
        return f"  {title} {marks.model}" + "".join(
            f"{'-' if x is None else f'{x:.1%}':>12}" for x in shares
        )

    lines = [f"wrote {found.candidate}, with {counted(found.labels, 'label')}"]
    if found.held_out:
        lines.append(f"on {counted(found.held_out, 'new label')} that neither was fitted on:")
        lines += [
            f"{'accuracy':>30}{'answered':>12}{'precision':>12}",
            row("old", found.old),
            row("new", found.new),
        ]
        for title, marks in (("old", found.old), ("new", found.new)):
            lines += [
                f"  {title} took {_name(a, '(none fits)')} for {_name(b)}: {n}"
                for a, b, n in marks.confusions
            ]
    else:
        lines.append("there are too few new labels to hold any out. Label eight items or more")
    lines.append(f"it changes {found.changed} of the last {found.replayed} unlabelled decisions")
    lines += [
        f"{kind[2]:>8}  such as {_change(view)}"
        for kind, view in zip(found.kinds, found.examples, strict=True)
    ]
    return lines + [f"warning: {each}" for each in found.warnings]

"""Commands that other packages add, through entry points."""

from importlib import metadata
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from edge_decide.errors import quoted, suggestion


class LazyGroup(click.Group):
    """Only the command that is named is imported."""

    def __init__(self, entry_points: str, **settings: Any) -> None:
        super().__init__(**settings)
        self._entry_points = entry_points

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [
            *self.commands,
            *(each.name for each in metadata.entry_points(group=self._entry_points)),
        ]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        added = (
            each.load() for each in metadata.entry_points(group=self._entry_points, name=cmd_name)
        )
        if command := self.commands.get(cmd_name) or next(added, None):
            command.short_help = command.help  # or click would cut it off
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not args[0].startswith("-") and self.get_command(ctx, args[0]) is None:
            advice = suggestion(args[0], self.list_commands(ctx))
            ctx.fail(f"there is no command {quoted(args[0])}; {advice}")
        name, command, rest = super().resolve_command(ctx, args)
        return name, command, _as_meant(ctx, command, rest)


def _as_meant(ctx: click.Context, command: click.Command | None, args: list[str]) -> list[str]:
    """Click would take `--out --json` for a folder, and "-5 bar in the tank" for an option."""
    if isinstance(command, click.Group) and args:
        return [args[0], *_as_meant(ctx, command.get_command(ctx, args[0]), args[1:])]
    params = command.params if command else []
    options = {name: p for p in params if isinstance(p, click.Option) for name in p.opts}
    meant, sentences, rest = list[str](), list[str](), iter(args)
    for word in takewhile("--".__ne__, rest):
        name, equals, value = word.partition("=")
        option = options.get(name)
        # One such as --socket has a value of its own, for when it is given none.
        if option and not (option.is_flag or isinstance(option.flag_value, str | Path)):
            if not equals and (value := next(rest, name)) in options:
                ctx.fail(f"{name} needs a value. For one that starts with -, write {name}=VALUE")
            meant += [name, value]
        else:
            (sentences if word.startswith("-") and " " in word else meant).append(word)
    sentences += rest
    return meant + ["--", *sentences] * bool(sentences)

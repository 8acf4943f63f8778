"""What one request may hold. Past a limit it is refused, never cut."""

from edge_decide.errors import RequestError

REQUEST_BYTES = 1024 * 1024
REQUEST_PARTS = 64 * 1024
"""JSON's commas and opening brackets, or a frame's fields. Nothing else runs as they are parsed."""
TEXT_CHARACTERS = 64 * 1024
NESTING = 16
FACTS = 4096
OPTIONS = 4096
EXAMPLES = 4096
OPTION_FACT_CHARACTERS = 512 * 1024
MENU_TOKENS = 256 * 1024
# The `facts` head relates every option to every other and to every fact.
FACTS_HEAD_OPTIONS = 256
FACTS_HEAD_FACTS = 1024
QUESTION_TOKENS = 1024
"""For a vision-language model: of the situation, the question and the options, in all wordings."""
FRAMES = 16
FRAME_BYTES = 16 * 1024 * 1024
"""Of a file. In JSON, REQUEST_BYTES comes first."""
FRAME_PIXELS = 4096 * 4096
"""Of all of a request's frames together."""
STREAMS = 1024
"""For each link. One more does not fail: the idlest loses its memory, and is told."""


def exceeded(what: str, count: int, unit: str, limit: int, code: str = "too_long") -> RequestError:
    return RequestError(
        code, f"{what} has {count} {unit}; the limit is {limit}. Shorten or split it"
    )


def too_many_bytes(what: str) -> RequestError:
    return RequestError(
        "too_long",
        f"{what} is over the limit of {REQUEST_BYTES} bytes. Shorten or split it, "
        "or send a smaller frame",
    )


def too_deep(what: str) -> RequestError:
    return RequestError(
        "too_deep", f"{what} is nested past the limit of {NESTING} levels. Flatten it"
    )

"""What a benchmark found. `--json` prints a `Report`, and `--compare` reads one."""

import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

FORMAT = 1
BINS_PER_DECADE = 8

_BLOCKS = 5


class Timing(Struct, frozen=True):
    samples: int
    p50_ms: float
    p99_ms: float
    p99_9_ms: float
    max_ms: float
    """Each is a time that was measured, so with few samples the upper ones are the maximum."""
    p50_noise_ms: float
    p99_noise_ms: float
    """Half the range over the fifths of the run."""
    histogram: list[tuple[float, int]]
    """Each bin's lower edge in milliseconds, with its count."""
    mean_ms: float | None = None

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Timing":
        times = np.array(seconds) * 1000
        blocks = np.array_split(times, min(_BLOCKS, len(times)))
        noise = np.ptp([_percentiles(block, 50, 99) for block in blocks], axis=0) / 2
        bins, counts = np.unique(np.floor(np.log10(times) * BINS_PER_DECADE), return_counts=True)
        edges = [float(f"{10 ** (each / BINS_PER_DECADE):.4g}") for each in bins]
        figures = (*_percentiles(times, 50, 99, 99.9, 100), *noise.tolist())
        p50, p99, p99_9, most, p50_noise, p99_noise = (round(each, 4) for each in figures)
        mean = round(float(times.mean()), 4)
        histogram = list(zip(edges, counts.tolist(), strict=True))
        return cls(len(times), p50, p99, p99_9, most, p50_noise, p99_noise, histogram, mean)


class Rival(Struct, frozen=True, omit_defaults=True):
    """A yardstick or a peer, on the same requests."""

    timing: Timing
    ratio: float
    """Our time over its time."""
    accuracy: float | None = None


class Result(Struct, frozen=True, omit_defaults=True, kw_only=True):
    workload: str
    backend: str | None = None
    threads: int | None = None
    """Neither is known of a service that was running already."""
    swept: dict[str, int] = {}
    """The length, facts or options, where a sweep has set it."""
    model: str
    tokens: int | None = None
    facts: int | None = None
    frames: int | None = None
    options: int
    """These are of the median request."""
    latency: Timing
    stages: dict[str, Timing] = {}
    """For a model with two stages, `words` and `encoder`: the requests that each settled."""
    unsent: int = 0
    """At a fixed rate, those that were still waiting at the end. Each counts with its wait."""
    accuracy: float | None = None
    parts_ms: dict[str, float] = {}
    """The medians of tokenize, encode, head, link and wire."""
    repeated: Timing | None = None
    rivals: dict[str, Rival] = {}
    peak_mib: float | None = None
    """Of a service that has answered this workload, and those before it."""

    @property
    def name(self) -> str:
        return " ".join([self.workload, *(f"{key}={size}" for key, size in self.swept.items())])


class Footprint(Struct, frozen=True):
    """Of a real `serve`, with its HTTP process if it has one."""

    model: str
    backend: str
    threads: int
    cold_start_s: float
    """From starting the program to its first answer, with its files in the page cache."""
    peak_mib: float
    idle_cpu_percent: float


class Difference(Struct, frozen=True):
    result: int
    """Its place among this report's."""
    percentile: str
    old_ms: float
    new_ms: float
    noise_ms: float
    verdict: str


class Budget(Struct, frozen=True):
    p99_ms: float
    missed: list[int]
    """The places of the results that miss it."""
    caveats: list[str]
    """Why meeting it may prove little."""
    unproven: list[int] = []
    """The places of the results with too few different requests to show a p99."""

    @property
    def is_met(self) -> bool:
        return not (self.missed or self.unproven)


class Candidate(Struct, frozen=True):
    backend: str
    threads: int
    p50_ms: float
    p99_ms: float
    noise_ms: float
    changed: float
    """The share of the requests on which it would act otherwise than the model does now."""
    keeps_answers: bool


class Tuning(Struct, frozen=True):
    candidates: list[Candidate]
    unavailable: dict[str, str]
    best: Candidate
    config: str


class BenchReport(Struct, kw_only=True):
    format: int = FORMAT
    machine: dict[str, str]
    model: str
    head: str
    link: str
    rate: float | None = None
    results: list[Result]
    footprints: list[Footprint] = []
    budget: Budget | None = None
    changes: list[Difference] = []
    tuning: Tuning | None = None
    notes: list[str] = []


WORDS, ENCODER = "words", "encoder"


def paired_ratio(first: Mapping[int, float], second: Mapping[int, float]) -> float:
    """The median over requests that both answered. A ratio of medians jumps with the CPU speed."""
    ratio = statistics.median(first[at] / second[at] for at in first.keys() & second.keys())
    return float(f"{ratio:.3g}")


def _percentiles(times: ArrayLike, *percents: float) -> list[float]:
    ordered = np.sort(times)
    return [float(ordered[math.ceil(round(p * len(ordered) / 100, 9)) - 1]) for p in percents]

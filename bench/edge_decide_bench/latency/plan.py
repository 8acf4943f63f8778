"""What to time: each workload, on each model, back end and thread count."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, product
from pathlib import Path

from edge_decide.bundles import loader
from edge_decide.bundles.bundle import Bundle, write_bundle
from edge_decide.encoders.base import BACKENDS
from edge_decide.model import Model
from edge_decide_bench.latency.workloads import built_in
from edge_decide_bench.latency.workloads.built_in import FRAME, JPEG, TELEMETRY, Workload
from edge_decide_bench.latency.workloads.stand_in import write_stand_in
from edge_decide_bench.shipped_heads import shipped_heads

SIZES = ("length", "facts", "options")


@dataclass(frozen=True)
class Sweep:
    backend: Sequence[str]
    threads: Sequence[int]
    length: Sequence[int] = ()
    facts: Sequence[int] = ()
    options: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class Setup:
    bundle: Bundle
    backend: str
    threads: int
    shared: loader.Shared

    def start(self) -> Model:
        """One with empty caches, on an encoder that it shares."""
        return Model(loader.load(self.bundle, self.backend, self.threads, self.shared))

    def flags(self, folder: Path) -> list[str]:
        """For a `serve` of its own, which reads a copy in `folder`."""
        if not folder.exists():
            write_bundle(self.bundle, folder)
        backend = [f"--backend={self.backend}"] * (self.backend in BACKENDS)
        return [f"--model={folder}", *backend, f"--threads={self.threads}"]


@dataclass(frozen=True)
class Trial:
    """A row of the report."""

    setup: Setup
    workload: Workload
    swept: dict[str, int] = field(default_factory=dict)


class Planner:
    def __init__(self, bundle: Bundle, sweep: Sweep, scratch: Path, first_series: int = 0) -> None:
        self._bundle, self._sweep, self._scratch = bundle, sweep, scratch
        self._shared, self._series = loader.Shared(), count(first_series)
        self.setups = self.setups_of(bundle)
        # Starting each now shows at once a back end that is missing.
        self.models = [setup.start() for setup in self.setups]

    def setups_of(self, bundle: Bundle) -> list[Setup]:
        on_each = {name: loader.on_backend(bundle, name) for name in self._sweep.backend}
        pairs = product(self._sweep.backend, self._sweep.threads)
        return [Setup(on_each[name], name, threads, self._shared) for name, threads in pairs]

    def of(self, workload: Workload) -> list[Trial]:
        return [Trial(setup, workload) for setup in self.setups]

    def built_in(self, name: str) -> Iterator[Trial]:
        sizes = {key: sorted(each) for key in SIZES if (each := getattr(self._sweep, key))}
        for chosen in product(*sizes.values()):
            setups, series = self.setups, next(self._series)
            swept = of_texts = dict(zip(sizes, chosen, strict=True))
            if name == TELEMETRY and not self._bundle.manifest.abilities.reads_facts:
                folder, of_texts = self._scratch / f"stand-in-{series}", {}
                setups = self.setups_of(write_stand_in(self._bundle, folder, **swept))
            if name in (FRAME, JPEG) and not self._bundle.manifest.vision:
                setups = self.setups_of(
                    loader.find_bundle(shipped_heads() / "deathmatch" / "pixels", None)
                )
            manifest, count_tokens = setups[0].bundle.manifest, self.models[0].count_tokens
            workload = built_in.built_in(name, manifest, count_tokens, series, **of_texts)
            yield from (Trial(setup, workload, swept) for setup in setups)

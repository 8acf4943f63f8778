"""Which model serves which link, and changing that while requests go on."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from edge_decide.bundles import installer, loader
from edge_decide.bundles.bundle import (
    INSTALLED_MARK,
    MANIFEST_NAME,
    Bundle,
    read_bundle,
    read_manifest,
)
from edge_decide.device import heap
from edge_decide.encoders.base import BACKENDS
from edge_decide.errors import EdgeDecideError, LinkError, ModelError, RequestError, quoted
from edge_decide.model import Model
from edge_decide_bridge.dispatch import menu_check
from edge_decide_bridge.dispatch.dispatcher import Assignment, Dispatcher
from edge_decide_bridge.links.base import Link, LoadedModel
from edge_decide_bridge.protocol.menus import LinkMenu
from edge_decide_bridge.service.config import Config, blaming

_log = logging.getLogger(__name__)

_ByPath = Mapping[str | None, LoadedModel]
_Stamp = tuple[int, int] | None


class ModelRegistry:
    """Whatever fails, the models that were serving go on."""

    def __init__(self, config: Config) -> None:
        self.switches = self.refusals = 0
        self.last_refusal: str | None = None
        self.links: dict[str, Link] = {}
        """By their keys in the config."""
        self.by_link: Mapping[str, LoadedModel] = {}
        """By the link's name."""
        self._config = config
        self._shared = loader.Shared()
        self._lock = threading.RLock()
        self._stamps: dict[Path, _Stamp] = {}
        self._with_own_caches: dict[str, Model] = {}
        self._loaded: _ByPath = self._load_all(config)
        first = next(iter(self._loaded.values()))
        self.dispatcher = Dispatcher(first.model, queueing=config.queueing)
        self._menus = self._prepared(config, self._loaded)

    def attach(self, key: str, link: Link) -> None:
        """Give a link that has just been opened the model that the config names for it."""
        # Its own process may ask for the status as soon as that is up.
        self.by_link = {**self.by_link, link.name: self._loaded[self._config.models[key]]}
        self.links = self.links | {key: link}
        self._commit(self._config, self._loaded, self._menus)

    def check(self, folder: Path, manifest: Path, *, insist: bool) -> list[str]:
        """Try a model that is about to be installed. Gives the links that it would serve."""
        with self._lock:
            links = [name for name, each in self.by_link.items() if each.folder == folder]
            if links and not manifest.is_relative_to(folder.parent):
                raise RequestError("bad_request", f"{manifest} does not lie beside {folder}")
            if links:
                old, config = self.by_link[links[0]], self._config
                bundle = read_bundle(manifest.parent, manifest.name)
                new = self._start(old.path, loader.on_backend(bundle, config.backend), config)
                loaded = dict(self._loaded)
                loaded |= {self.by_link[link].path: new for link in links}
                self._consider(config, loaded, insist)
            return links

    def switch(self, folder: Path, *, insist: bool) -> list[str]:
        """Load what is now in that folder. Gives the links that it serves."""
        with self._lock, self._counting_refusal():
            paths = {each.path for each in self.by_link.values() if each.folder == folder}
            if paths:
                loaded = dict(self._loaded)
                loaded |= {path: self._load(path, self._config) for path in paths}
                self._commit(self._config, loaded, self._consider(self._config, loaded, insist))
            return [link for link, each in self.by_link.items() if each.path in paths]

    def reload(self, read_config: Callable[[], Config]) -> None:
        with self._lock, self._counting_refusal():
            config = read_config()
            loaded = self._load_all(config)
            self._commit(config, loaded, self._consider(config, loaded, insist=False))

    def follow(self) -> None:
        """Take up a model whose install could not reach this service."""
        for folder in {each.folder for each in self.by_link.values()}:
            with self._lock, suppress(EdgeDecideError):
                if _stamp(folder) not in (None, self._stamps.get(folder)):
                    self.switch(folder, insist=False)

    def _load_all(self, config: Config) -> dict[str | None, LoadedModel]:
        return {path: self._load(path, config) for path in dict.fromkeys(config.models.values())}

    def _load(self, path: str | None, config: Config) -> LoadedModel:
        self._stamps[loader.folder_of(path)] = _stamp(loader.folder_of(path))
        bundle, damage = self._find(path, config.backend)
        for each in self.by_link.values():  # one that has not changed keeps its warm caches
            is_same = each.bundle.manifest == bundle.manifest and each.threads == config.threads
            if is_same and each.backend == (config.backend or bundle.manifest.own_backend):
                return replace(each, path=path, bundle=bundle, damage=damage)
        return replace(self._start(path, bundle, config), damage=damage)

    def _find(self, path: str | None, backend: str | None) -> tuple[Bundle, str | None]:
        """With the damage, if the last whole model has to stand in."""
        try:
            return loader.find_bundle(path, backend), None
        except ModelError as error:
            # A sound model that is serving is better than any earlier one.
            is_needed = not self.by_link or any(
                each.damage and each.path == path for each in self.by_link.values()
            )
            is_damaged = error.code in ("bad_bundle", "bundle_mismatch")
            if not (
                is_damaged and is_needed and (whole := installer.last_whole(loader.folder_of(path)))
            ):
                raise
            _log.error("the earlier model %s stands in for a damaged one: %s", whole.id, error)
            return loader.on_backend(whole, backend), error.message

    def _start(self, path: str | None, bundle: Bundle, config: Config) -> LoadedModel:
        backend = config.backend or bundle.manifest.own_backend
        model = Model(loader.load(bundle, backend, config.threads, self._shared))
        return LoadedModel(path, bundle, model, backend, config.threads)

    def _consider(
        self, config: Config, loaded: _ByPath, insist: bool
    ) -> dict[str | None, dict[str, LinkMenu]]:
        if config is self._config:  # no insisting helps: it could not start again
            _check_completable(config, [each.bundle for each in loaded.values()])
        menus = self._prepared(config, loaded)
        for key, path in config.models.items():
            link = self.links[key].name
            old, new = self.by_link[link].model, loaded[path].model
            for what, menu in self._live_menus(link, path, config) if new is not old else ():
                # Trying a menu also warms the new model for it.
                if (objection := menu_check.objection(menu, old, new)) and not insist:
                    raise ModelError(
                        "menu_mismatch",
                        f"model {new.id} does not suit the running service: {objection} {what}. "
                        "Change that first, or add --force if the machine is changing too",
                    )
        return menus

    def _live_menus(
        self, link: str, path: str | None, config: Config
    ) -> list[tuple[str, LinkMenu]]:
        live = self.dispatcher.live_menus(link)
        named = self.dispatcher.assigned(link).menus
        if path != config.model:  # a link with its own model may have no use for the others
            named = {name: named[name] for name, _ in live if name and name in named}
        described = [(f"a menu that {link} uses", menu) for name, menu in live if not name]
        for name in sorted(named.keys() & config.menus.keys()):
            is_edited = config.menus[name].entries() != self._config.menus[name].entries()
            if not is_edited or config.menus[name].lists_its_options:
                menu = config.menus[name] if is_edited else named[name]
                described.append((f"the menu {quoted(name)}", menu))
        return described

    def _prepared(self, config: Config, loaded: _ByPath) -> dict[str | None, dict[str, LinkMenu]]:
        """For each model, the named menus that it can complete."""
        menus: dict[str | None, dict[str, LinkMenu]] = {path: {} for path in loaded}
        for name, menu in config.menus.items():
            can = {p: each for p, each in loaded.items() if each.model.manifest.question}
            with blaming(f"the menu {quoted(name)}"):
                for path, each in (loaded if menu.answers or not can else can).items():
                    manifest = each.model.manifest
                    menus[path][name] = menu.completed(manifest.question, manifest.order)
        for path, each in loaded.items():
            self.dispatcher.prepare("the trained question", LinkMenu(), each.model)
            for name, menu in menus[path].items():
                self.dispatcher.prepare(f"menu {name}", menu, each.model)
        return menus

    def _commit(
        self,
        config: Config,
        loaded: _ByPath,
        menus: Mapping[str | None, dict[str, LinkMenu]],
    ) -> None:
        paths = config.models
        by_link = {link.name: loaded[paths[key]] for key, link in self.links.items()}
        changed = [k for k, each in self.by_link.items() if each.model is not by_link[k].model]
        for name in (link.name for link in self.links.values() if link.needs_own_caches):
            if name in changed or name not in self._with_own_caches:
                self._with_own_caches[name] = by_link[name].model.with_own_caches()
        self.dispatcher.assign(
            {
                link: Assignment(self._with_own_caches.get(link, each.model), menus[each.path])
                for link, each in by_link.items()
            }
        )
        for name in changed:
            _log.info("%s: switched to model %s", name, by_link[name].model.id)
        self.switches += bool(changed)
        self.by_link, self._config, self.last_refusal = by_link, config, None
        self._loaded, self._menus = loaded, dict(menus)
        heap.release_free_memory()

    @contextmanager
    def _counting_refusal(self) -> Iterator[None]:
        try:
            yield
        except (EdgeDecideError, OSError) as cause:
            error = (
                cause if isinstance(cause, EdgeDecideError) else LinkError("io_error", str(cause))
            )
            self.refusals, self.last_refusal = self.refusals + 1, error.message
            _log.error("nothing has changed: %s: %s", error.code, error)
            raise error from None


def check_next_start(config: Config, folder: Path, manifest: Path) -> None:
    """For a model that is installed while the service is stopped."""
    if {loader.folder_of(path) for path in config.models.values() or [config.model]} == {folder}:
        bundle = read_manifest(manifest.parent, manifest.name)
        _check_completable(config, [bundle])
        # The service's user has no cache of encoders, and never downloads one.
        if config.backend and config.backend not in (bundle.manifest.encoders or BACKENDS):
            raise ModelError(
                "no_backend",
                f"the config names the back end {config.backend}, and this model has no encoder "
                f"for it. Install what `edge-decide model pack --backend {config.backend}` writes",
            )


def _check_completable(config: Config, bundles: Sequence[Bundle]) -> None:
    bare = [name for name, menu in config.menus.items() if not menu.lists_its_options]
    if bare and not any(bundle.manifest.question for bundle in bundles):
        raise ModelError(
            "menu_mismatch",
            f"the config's menus {quoted(bare)} take their options from a trained question, and "
            "this model has none. List their options in the config first",
        )


def _stamp(folder: Path) -> _Stamp:
    """None unless `model install` keeps the folder: training into one must not put it to work."""
    try:
        (folder / INSTALLED_MARK).stat()
        found = (folder / MANIFEST_NAME).stat()
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns

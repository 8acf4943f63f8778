"""An option keeps its index for the life of an installation."""

import random
from contextlib import contextmanager

import pytest
from msgspec import structs

from edge_decide import ModelError, RequestError
from edge_decide.bundles import indexes, installer
from edge_decide.bundles.bundle import read_manifest
from edge_decide.request.menu import Menu
from edge_decide.request.request import Option
from edge_decide_bridge import LinkMenu, NamedMenu, TcpClient
from operating import command, command_json, entries
from support import service, write_lines
from tasks import FAULT_ROWS, PLACES

SAID = {"K1": "the belt slips", "K2": "the oil is low", "K3": "flat battery", "K0": "smoke rises"}
SMOKE = [
    {"situation": f"smoke {verb} at {at}", "label": "K0"}
    for at in PLACES
    for verb in ("rises", "pours")
]


def train(folder, *labels):
    rows = [row for row in FAULT_ROWS + SMOKE if row["label"] in labels]
    return command_json("train", write_lines(folder.parent / "rows", rows), "--out", folder)


@contextmanager
def serving(folder):
    (config := folder.parent / "config").write_text(
        'version = 1\n[menus.bare]\n[journal]\npath = "journal"'
    )
    flags = ["--config", config, "--model", folder, "--socket", folder.parent / "s", "--tcp", 0]
    with service(*flags) as process, TcpClient(process.log.split()[-1], timeout=60) as client:
        yield client


def index_of(client, label, count):
    """The same by every way of asking."""
    menus = [LinkMenu(), NamedMenu("", count), NamedMenu("bare", count)]
    answers = [client.ask(SAID[label]), *(client.choose(menu, SAID[label]) for menu in menus)]
    [index] = {answer.best for answer in answers}
    return index


def test_through_installs_restarts_and_rollbacks(short_path):
    folder = short_path / "model"
    for name, labels in (("a", "K1 K2 K3"), ("b", "K0 K1 K3")):
        train(short_path / name, *labels.split())
    command_json("model", "install", short_path / "a", "--folder", folder)
    with serving(folder) as client:
        assert index_of(client, "K3", 3) == 2
        flags = ["--folder", folder, "--socket", short_path / "s"]
        refused = command("model", "install", short_path / "b", *flags)
        assert "would not know the index of ['K0']" in refused.stderr

    assert "3  K0" in command("model", "install", short_path / "b", *flags, "--force").stderr
    assert "1  K2 (only an earlier" in command("model", "inspect", folder).stdout
    with serving(folder) as client:
        assert [index_of(client, label, 4) for label in ("K1", "K3", "K0")] == [0, 2, 3]
        assert index_of(client, "K2", 4) != 1
        client.record(NamedMenu("bare", 4), SAID["K2"], 1, "operator")
        with pytest.raises(RequestError, match="3 flags"):
            client.choose(NamedMenu("bare", 3), SAID["K1"])
    assert [entry.answer for entry in entries(short_path / "journal", "answers")] == ["K2"]

    command_json("model", "rollback", *flags)
    with serving(folder) as client:
        assert index_of(client, "K2", 3) == index_of(client, "K2", 4) == 1
    assert command_json("model", "inspect", folder)["indexes"] == ["K1", "K2", "K3", "K0"]


def test_through_training_into_the_served_folder(short_path):
    train(folder := short_path / "model", "K1", "K2", "K3")
    model = train(folder, *SAID)["model"]
    with serving(folder) as client:
        assert [index_of(client, label, 4) for label in SAID] == [0, 1, 2, 3]
    assert train(short_path / "fresh", *SAID)["model"] == model


def asking(manifest, ids, kind="choice"):
    return structs.replace(
        manifest, question=Menu(kind, "", tuple(Option(id_, id_) for id_ in ids))
    )


def test_no_run_of_models_moves_an_index(models):
    manifest, rng = read_manifest(models.text.bundle).manifest, random.Random(0)
    for _ in range(200):
        order = ()
        for _ in range(6):
            ids = [rng.choice([n, n.upper()]) for n in rng.sample("abcdef", rng.randint(0, 4))]
            later = indexes.succeeding(order, asking(manifest, ids)).order
            assert "".join(later).lower().startswith("".join(order).lower())
            assert set(ids) <= set(later)
            assert len({*"".join(later).lower()}) == len(later)
            order = later


def test_only_force_numbers_another_job_or_scale_anew(models):
    manifest = read_manifest(models.text.bundle).manifest
    other, scale = asking(manifest, "xy"), asking(manifest, "acb", "score")
    assert indexes.succeeding("ab", other).order == tuple("abxy")
    with pytest.raises(ModelError, match="cannot keep the indexes"):
        indexes.succeeding("ab", scale)
    for each in (other, scale):
        assert indexes.succeeding("ab", each, may_restart=True) == each


def test_no_damage_moves_an_index_and_a_pack_brings_its_own(short_path):
    source, device = short_path / "source", short_path / "device"
    train(source, "K1", "K2")
    command_json("model", "install", source, "--folder", device)
    train(source, "K1", "K3")
    train(source, "K0", "K1")
    command_json("model", "install", source, "--folder", device, "--force")
    (device / "manifest.json").write_text("rot")
    assert installer.last_whole(device).manifest.order == ("K1", "K2", "K3", "K0")


def test_a_stand_in_for_another_job_takes_none_of_its_indexes(models, tmp_path):
    command_json("model", "install", models.text.pack, "--folder", tmp_path)
    command_json("model", "install", models.facts.pack, "--folder", tmp_path, "--force")
    assert installer.last_whole(tmp_path).manifest.order.index("K1") == 4

import json
import os
import random
import shutil
import stat
import struct
import zipfile
from itertools import count
from pathlib import Path

import pytest

from edge_decide import Decider, ModelError
from edge_decide.bundles import installer, loader, packs
from edge_decide.bundles.bundle import read_bundle
from edge_decide.bundles.manifest import checksum
from operating import command, command_json
from support import BELT, JOBS, write_head


def install(source, folder):
    return installer.install(source, folder, veto=lambda _: None)


def history(folder):
    """Every model that a rollback would reach, each checked."""
    names = ["manifest.json", *(path.name for path in installer.earlier(folder))]
    return [read_bundle(folder, name).id for name in names]


def repacked(pack, path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(pack) as source:
        files = {name: source.read(name) for name in source.namelist()}
    change(files)
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as target:
        for name, data in files.items():
            target.writestr(name, data)
    return path


def editing(change):
    def edit(files):
        fields = json.loads(files["manifest.json"])
        del fields["sha256"]
        change(fields, files)
        files["manifest.json"] = json.dumps(fields | {"sha256": checksum(fields)})

    return edit


def test_a_pack_is_the_same_model_and_always_the_same_bytes(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pack = Path(command_json("model", "pack")["pack"])
    assert pack.read_bytes() == models.stock.pack.read_bytes()
    packed, plain = (Decider.load(path).decide(BELT, JOBS) for path in (pack, None))
    assert packed == plain
    (tmp_path / "mine").write_text("mine")
    assert "is no pack" in command("model", "pack", "--out", "mine").stderr


def test_inspect_shows_what_a_model_needs(models):
    shown = command("model", "inspect", models.facts.pack).stdout
    assert "amps: from 0 to 1.5, required" in shown
    assert "3  stop" in shown


def test_install_keeps_three_earlier_models_and_leaves_other_files(models, tmp_path):
    folder = shutil.copytree(models.text.bundle, tmp_path / "model")  # as a user put it there
    (folder / "log-20261231.json").write_text("mine")
    heads = [write_head(tmp_path / f"{seed}.safetensors", seed=seed) for seed in range(2)]
    ids = [models.text.id]
    for source in (models.facts.pack, models.facts.bundle, *heads, models.stock.pack):
        ids.append(command_json("model", "install", source, "--folder", folder, "--force")["model"])
    assert history(folder) == ids[:1:-1]
    for expected in ids[-2:1:-1]:
        assert command_json("model", "rollback", "--folder", folder)["model"] == expected
    assert "no earlier model" in command("model", "rollback", "--folder", folder).stderr
    names = {path.name for path in models.facts.bundle.iterdir()}
    assert {path.name for path in folder.iterdir()} == {*names, ".installed", "log-20261231.json"}
    assert "model install" in command("model", "export", "--out", folder).stderr


def test_roots_umask_does_not_hide_it_from_the_service(models, tmp_path):
    umask = os.umask(0o077)
    try:
        for model in (models.text, models.stock):
            install(shutil.copy(model.pack, tmp_path), tmp_path / "lib/model")
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o644, 0o755}


def test_a_damaged_model_is_mended_by_installing_or_left_by_rolling_back(models, tmp_path):
    for model in (models.text, models.stock):
        install(model.bundle, tmp_path)
    (tmp_path / "manifest.json").write_text("{")
    assert installer.roll_back(tmp_path, lambda _: None, print).id == models.text.id
    next(tmp_path.glob("encoder-*")).write_text("rot")
    install(models.text.bundle, tmp_path)
    assert history(tmp_path) == [models.text.id]


def test_a_rollback_passes_over_a_damaged_model_and_says_so(models, tmp_path):
    (tmp_path / "..installed.0123abcd.partial").touch()  # from a first install that was cut short
    for model in (models.stock, models.facts, models.text):
        install(model.bundle, tmp_path)
    (tmp_path / read_bundle(models.facts.bundle).manifest.weights.name).write_text("rot")
    assert "passed over earlier-2.json" in command("model", "rollback", "--folder", tmp_path).stderr
    assert history(tmp_path) == [models.stock.id]


def test_a_folder_of_other_files_is_not_taken_over(models, tmp_path):
    (tmp_path / "manifest.json").write_text("mine")
    with pytest.raises(ModelError, match="holds other files"):
        install(models.stock.pack, tmp_path)


class PowerCut(BaseException):
    pass


@pytest.mark.parametrize("change", ["first install", "install", "rollback"])
def test_stopping_before_any_step_leaves_whole_models(models, tmp_path, monkeypatch, change):
    def link_instead(_, staging):
        shutil.copytree(models.facts.bundle, staging, copy_function=os.link, dirs_exist_ok=True)
        return read_bundle(staging)

    monkeypatch.setattr(installer, "_stage", link_instead)
    monkeypatch.setattr(installer, "load", lambda _: None)
    stock, text, facts = models.stock.id, models.text.id, models.facts.id
    before, after = {
        "first install": ([], [facts]),
        "install": ([text, stock], [facts, text, stock]),
        "rollback": ([text, stock], [stock]),
    }[change]
    for allowed in count():
        folder, steps = tmp_path / f"{allowed}/model", count()
        if before:
            for model in (models.stock, models.text):
                for path in model.bundle.iterdir():
                    folder.mkdir(parents=True, exist_ok=True)
                    (folder / path.name).unlink(missing_ok=True)
                    os.link(path, folder / path.name)
            shutil.copy(models.stock.bundle / "manifest.json", folder / "earlier-1.json")

        def dying(function, steps=steps, allowed=allowed):
            def step(*arguments, **keywords):
                if next(steps) >= allowed:  # also every step that would clean up
                    raise PowerCut
                return function(*arguments, **keywords)

            return step

        with monkeypatch.context() as patch:
            for name in ("replace", "rename", "unlink", "rmdir", "fsync"):
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                if change == "rollback":
                    installer.roll_back(folder, lambda _: None, print)
                else:
                    install(None, folder)
                break
            except PowerCut:
                pass
        assert (history(folder) if folder.exists() else []) in (before, after)
        if change != "rollback":
            install(None, folder)
            assert history(folder) == after
            assert [path.name for path in folder.parent.rglob(".*")] == [".installed"]
    assert (allowed > 1, history(folder)) == (True, after)


def rename_a_file(fields, files):
    files["earlier-1.json"] = files.pop(fields["weights"]["name"])
    fields["weights"]["name"] = "earlier-1.json"


def wrong_answers(fields, _):
    fields["known_answers"]["logits"]["int8"][0] += 1


BAD_PACKS = {
    "is a path": lambda files: files.update({"../escape": b"x"}),
    "'/tmp/escape' is a path": lambda files: files.update({"/tmp/escape": b"x"}),
    "does not name": lambda files: files.update({"extra.py": b"x"}),
    "needs a manifest": lambda files: files.pop("manifest.json"),
    "cannot read .*bad.zip/tokenizer": lambda files: files.pop("tokenizer-da0e7993.json"),
    "hash is wrong": lambda files: files.update({"tokenizer-da0e7993.json": b"{}"}),
    "the limit is 32": lambda files: files.update({f"f{n}": b"" for n in range(40)}),
    "fails a known answer": editing(wrong_answers),
    "matching regex": editing(lambda fields, _: fields["weights"].update(name="../x")),
    "different file named": editing(rename_a_file),
    "Upgrade": editing(lambda fields, _: fields.update(format=99)),
}


@pytest.mark.parametrize("cause", BAD_PACKS)
def test_a_bad_pack_changes_nothing(models, tmp_path, cause):
    folder = shutil.copytree(models.stock.bundle, tmp_path / "model", copy_function=os.link)
    bad = repacked(models.text.pack, tmp_path / "bad.zip", BAD_PACKS[cause])
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(ModelError, match=cause):
        install(bad, folder)
    assert (sorted(tmp_path.rglob("*")), history(folder)) == (before, [models.stock.id])


def test_a_bomb_is_not_unpacked_whatever_size_it_declares(tmp_path):
    with zipfile.ZipFile(bomb := tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as pack:
        pack.writestr("manifest.json", "{}")
        pack.writestr("zeros", bytes(2**26))
    with pytest.raises(ModelError, match="would unpack to"):
        packs.unpack(bomb, tmp_path)
    bomb.write_bytes(bomb.read_bytes().replace(struct.pack("<I", 2**26), struct.pack("<I", 9)))
    with pytest.raises(ModelError, match="CRC"):
        packs.unpack(bomb, tmp_path)


def test_any_damage_to_a_packs_structure_is_a_plain_error(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "pack.zip", "w", zipfile.ZIP_DEFLATED) as pack:
        pack.writestr("manifest.json", '{"format": 2}')
        pack.writestr("weights", "w" * 50)
    whole, rng = path.read_bytes(), random.Random(0)
    for _ in range(600):
        data = bytearray(whole[: rng.choice([None, None, rng.randrange(4, len(whole))])])
        for _ in range(rng.randint(0, 3) * (len(data) > 4)):
            data[rng.randrange(4, len(data))] = rng.choice([0, 1, 255, rng.randrange(256)])
        path.write_bytes(data)
        with pytest.raises(ModelError):
            loader.find_bundle(path, None)

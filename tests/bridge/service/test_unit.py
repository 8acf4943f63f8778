"""`service install` into an image, judged by systemd's own tools. `make guest` runs the unit."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_decide import Decider, LinkError
from edge_decide_bridge import places
from edge_decide_bridge.links.serial import SerialConfig
from edge_decide_bridge.service.config import Config, JournalConfig, parse_config, read_config
from edge_decide_bridge.system.config_text import config_text
from operating import command

UNIT = "etc/systemd/system/edge-decide.service"
CONFIG = "etc/edge-decide/config.toml"


def install(root, *flags):
    return command("service", "install", "--root", root, *flags)


def test_the_unit_is_valid_and_hardened_also_with_awkward_paths(tool, tmp_path):
    python = tmp_path / "my 100%h venv/bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    root = tmp_path / "image"
    for flags in ([], ["--python", python, "--journal", "/data/my %h log", "--http", 8080]):
        assert "which is not in" in install(root, *flags).stderr  # the image has no Python
        analyze = [tool("systemd-analyze"), "verify", "--recursive-errors=yes", root / UNIT]
        verified = subprocess.run(analyze, capture_output=True, text=True)
        assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
        analyze[1:3] = ["security", "--offline=true"]
        exposure = re.search(
            r"exposure level.*: ([\d.]+)", subprocess.check_output(analyze, text=True)
        )
        assert float(exposure[1]) <= 2.0
    assert 'ReadWritePaths="-/data/my %%h log"' in (root / UNIT).read_text()
    assert re.search(r"^dialout:.*edge-decide", (root / "etc/group").read_text(), re.MULTILINE)
    assert Decider.load(root / "var/lib/edge-decide/model").model.id


def test_a_dry_run_prints_it_and_changes_nothing(tmp_path):
    printed = install(tmp_path, "--dry-run", "--serial", "/dev/ttyAMA0", "--baud", 9600).stdout
    assert "Type=notify" in printed
    assert '\n[[serial]]\nport = "/dev/ttyAMA0"\nbaud = 9600\n' in printed
    assert list(tmp_path.iterdir()) == []


def test_uninstall_undoes_it_and_keeps_what_is_the_users(tmp_path):
    def left():
        paths = (tmp_path / "etc").rglob("*edge-decide*")
        return [path for path in (*paths, tmp_path / CONFIG) if path.is_file() or path.is_symlink()]

    install(tmp_path)
    assert "would remove" in command("service", "uninstall", "--root", tmp_path, "--dry-run").stdout
    assert len(left()) == 5
    command("service", "uninstall", "--root", tmp_path)
    assert left() == []

    install(tmp_path)
    (tmp_path / CONFIG).write_text(mine := "version = 1\nthreads = 2")
    assert install(tmp_path).returncode == 0
    assert "has your settings" in install(tmp_path, "--tcp", 5020).stderr
    assert "kept" in command("service", "uninstall", "--root", tmp_path).stdout
    assert [path.read_text() for path in left()] == [mine]
    assert (tmp_path / "var/lib/edge-decide/model/manifest.json").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--journal", "/data/a\nExecStartPre=/bin/sh"], "cannot go into a unit"),
        (["--python", "/opt/$HOME/bin/python"], "cannot go into a unit"),
        (["--journal", "/data/photos"], "holds other files"),
        (["--socket", "/tmp/socket"], "a folder of its own"),
        (["--socket", "/dev/shm/socket"], "a folder of its own"),
        (["--journal", "/var/tmp"], "a folder of its own"),
        (["--journal", "/var/lib/edge-decide"], "a folder of its own"),
        (["--journal", "/var/lib/edge-decide/model"], "a folder of its own"),
        (["--serial", "ttyUSB0"], "under /dev"),
        (["--http", "0.0.0.0:8080"], "needs a token"),
        (["--model", "nowhere"], "needs a model"),
    ],
)
def test_what_could_not_work_is_refused_before_anything_is_written(tmp_path, flags, cause):
    (tmp_path / "data/photos").mkdir(parents=True)
    (tmp_path / "data/photos/a.png").touch()
    assert cause in install(tmp_path, *flags).stderr
    assert not (tmp_path / "etc").exists()


def test_it_leaves_a_users_own_unit_and_whatever_lies_outside_the_image(tmp_path):
    (tmp_path / UNIT).parent.mkdir(parents=True)
    (tmp_path / UNIT).write_text("[Service]")
    for action in ("install", "uninstall"):
        assert "not from this command" in command("service", action, "--root", tmp_path).stderr
    (tmp_path / "image").mkdir()
    (tmp_path / "image/etc").symlink_to(tmp_path / "etc")
    assert "leads out" in install(tmp_path / "image").stderr
    assert (tmp_path / UNIT).read_text() == "[Service]"


def test_the_written_config_is_off_as_it_stands_and_valid_with_every_line_switched_on(tmp_path):
    text = config_text(Config())
    assert parse_config(text.encode(), tmp_path) == Config(socket=str(places.SOCKET))
    whole = parse_config(re.sub(r"^#(?=\S)", "", text, flags=re.MULTILINE).encode(), tmp_path)
    assert (len(whole.models), whole.queueing) == (8, Config().queueing)
    assert whole.journal == JournalConfig()


def test_a_key_that_is_uncommented_belongs_to_the_table_in_use(tmp_path):
    text = config_text(
        Config({"serial": [SerialConfig(port="a")]}, journal=JournalConfig(path="/j"))
    )
    text = text.replace("#baud = 115200", "baud = 9600").replace("#max_mb = 256", "max_mb = 9")
    config = parse_config(text.encode(), tmp_path)
    assert (config.links["serial 1"].baud, config.journal.max_mb) == (9600, 9)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0*"), min_size=1))
def test_any_ports_name_stays_text_in_the_config(name):
    ports = [SerialConfig(port=f"/dev/{name}")]
    assert (
        parse_config(config_text(Config({"serial": ports})).encode(), places.CONFIG).tables[
            "serial"
        ]
        == ports
    )


def test_a_config_with_every_key_of_the_service_opens_whole(request):
    folder = request.path.parent
    config = read_config(folder / "config_version_1.toml")
    assert [*config.models.values()] == [
        str(folder / name) for name in ("local", "plc", "web", "shared")
    ]
    assert (config.backend, config.threads) == ("onnx-fp32", 2)
    assert (config.queueing.workers, config.queueing.max_wait_ms) == (1, 50)
    [http] = config.tables["http"]
    assert (http.token_file, http.hosts) == ("/etc/token", ("cabinet.example",))
    journal = config.journal
    assert (journal.path, journal.max_mb, journal.flush_s) == ("/data/journal", 10, 0.5)
    assert not journal.decisions


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[jornal]", "did you mean 'journal'"),
        ("[journal]\nmax_MB = 5", "did you mean 'max_mb'"),
        ("[journal]\nflush_s = nan", "flush_s"),
        ("[journal]\npath = ''", "no value for path"),
        ("journal = true", "single brackets"),
        ("[http]\nadress = 1", "did you mean 'address'"),
        ("[journal]\nthreads = 2", "above the first table"),
        ("backend = 'int8'", "no back end"),
        ("workers = 0", "workers"),
    ],
)
def test_a_mistake_in_them_is_named(tmp_path, text, cause):
    (tmp_path / "c").write_text(f"version = 1\n{text}")
    with pytest.raises(LinkError, match=cause):
        read_config(tmp_path / "c")


def test_only_a_gpu_back_end_opens_the_unit_to_the_gpu(tool, tmp_path):
    install(tmp_path)
    assert "video" not in (tmp_path / UNIT).read_text()
    (tmp_path / CONFIG).write_text('version = 1\nbackend = "cuda-fp16"')
    printed = install(tmp_path, "--dry-run").stdout
    unit = tmp_path / "gpu.service"
    unit.write_text(re.search(r"\[Unit].*?WantedBy=\S+\n", printed, re.DOTALL)[0])
    assert "\nSupplementaryGroups=video render\n" in unit.read_text()
    verified = subprocess.run([tool("systemd-analyze"), "verify", unit], capture_output=True)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, b"")


def test_a_model_without_the_configs_back_end_is_not_installed(models, tmp_path):
    install(tmp_path)
    (tmp_path / CONFIG).write_text('version = 1\nbackend = "tflite-int8"')
    assert (
        "model pack --backend tflite-int8" in install(tmp_path, "--model", models.text.pack).stderr
    )
    assert Decider.load(tmp_path / "var/lib/edge-decide/model").model.id == models.stock.id

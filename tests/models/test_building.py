import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer, BertConfig, BertModel

from edge_decide import Decider, ModelError
from edge_decide.bundles import loader, stock
from edge_decide.bundles.bundle import read_bundle
from edge_decide.encoders.tokenizer import open_tokenizer
from edge_decide.model import Model
from edge_decide.vectors import direction
from edge_decide_bridge.system.doctor import _check_model
from operating import command, command_json
from support import BELT, JOBS, write_lines
from tasks import FAULT_ROWS

DEEPER = "sentence-transformers/all-MiniLM-L12-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TEXTS = [BELT, "Der Riemen quietscht, und der Motor wird heiß", "油が少ない"]


@pytest.fixture(scope="module", params=[DEEPER, pytest.param(MULTILINGUAL, marks=pytest.mark.long)])
def other(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    backends = ["--backend", "onnx-int8", "--backend", "tflite-int8"]
    command_json("model", "build", "--base", request.param, *backends, "--out", folder)
    yield request.param, folder
    shutil.rmtree(folder)


@pytest.fixture
def small(tmp_path):
    """Published weights of one random layer, in a folder."""
    torch.manual_seed(0)
    shape = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 64}
    BertModel(BertConfig(num_hidden_layers=1, **shape)).save_pretrained(tmp_path / "small")
    shutil.copy(stock.fetch(stock.TOKENIZER), tmp_path / "small/tokenizer.json")
    return tmp_path / "small"


def edit_json(path, change):
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))


def reference_rows(bert, tokens, token_type=0):
    ids = torch.tensor([tokens])
    with torch.no_grad():
        rows = bert(ids, token_type_ids=torch.full_like(ids, token_type)).last_hidden_state
    return rows[0].numpy()


def test_another_encoder_follows_transformers(other):
    name, folder = other
    words, bert = AutoTokenizer.from_pretrained(name), BertModel.from_pretrained(name).eval()
    for backend in ("onnx-int8", "tflite-int8"):
        model = Decider.load(folder, backend=backend).model
        for text in TEXTS:
            tokens = model.text.tokenizer.span([text])
            assert tokens == words(text)["input_ids"]
            found, expected = model.text.encoder.encode(tokens, 0), reference_rows(bert, tokens)
            assert direction([found]) @ direction([expected]) > 0.97
    tokens = model.text.tokenizer.span(["a </s> <s> [SEP] [CLS] b " * 100])
    assert len(tokens) > 600
    assert [tokens.count(end) for end in model.text.tokenizer.span([""])] == [1, 1]


def test_another_encoder_abstains_until_it_is_trained(other, tmp_path):
    name, folder = other
    untrained = Decider.load(folder).decide(BELT, JOBS)
    assert (untrained.choice, untrained.best) == (None, JOBS[0])
    data = write_lines(tmp_path / "rows", FAULT_ROWS)
    command_json("train", data, "--base", folder, "--backend", "tflite-int8", "--out", tmp_path)
    decider = Decider.load(tmp_path)
    assert decider.model.manifest.base.startswith(f"{name}@")
    assert list(decider.model.manifest.encoders) == ["tflite-int8"]
    assert decider.decide("the belt slips at the dock").choice == "K1"
    new = decider.decide("the window is broken", ["K1", "replace the broken window"])
    assert (new.choice, new.best) == (None, "replace the broken window")
    if name == MULTILINGUAL:
        assert decider.decide("der Riemen rutscht an der Presse").best == "K1"


def test_every_kind_of_file_computes_the_published_network(small, tmp_path):
    backends = ["onnx-fp32", "cuda-fp16", "tensorrt-fp16", "onnx-int8", "tflite-int8"]
    flags = [f"--backend={backend}" for backend in backends]
    command_json("model", "build", "--base", small, *flags, "--out", tmp_path / "out")
    bundle, bert = read_bundle(tmp_path / "out"), BertModel.from_pretrained(small).eval()
    assert (list(bundle.manifest.encoders), len(bundle.manifest.files)) == (backends, 5)
    for backend, error in zip(backends, (1e-4, 0.02, 0.02, 0.1, 0.1), strict=True):
        model = Model(loader.load_anywhere(loader.on_backend(bundle, backend)))
        for token_type, tokens in enumerate(
            [model.text.tokenizer.span([BELT]), [*range(1000, 1512)]]
        ):
            expected = reference_rows(bert, tokens, token_type)
            assert np.abs(model.text.encoder.encode(tokens, token_type) - expected).max() < error


def test_a_model_gets_more_encoders_keeps_its_name_and_packs_with_no_gpu(small, tmp_path):
    folder = tmp_path / "model"
    first = command_json("model", "build", "--base", small, "--out", folder)
    more = ["model", "build", folder, "--backend", "cuda-fp16", "--out", folder]
    assert "neither a folder nor a name" in command(*more).stderr
    small = small.rename(tmp_path / "moved")
    assert command_json(*more, "--base", small)["model"] == first["model"]
    assert command_json("model", "inspect", folder)["backends"] == ["cuda-fp16", "onnx-int8"]
    command_json("model", "pack", folder, "--backend", "cuda-fp16", "--out", tmp_path / "pack")
    assert command_json("model", "inspect", tmp_path / "pack")["backends"] == ["cuda-fp16"]
    assert "no_backend" in command("decide", BELT, "-o", "a", "--model", folder).stderr
    finding = _check_model(str(folder), None)
    assert (finding.result, "NVIDIA GPU" in finding.detail, finding.remedy) == (
        "failed",
        True,
        None,
    )
    with pytest.raises(ModelError, match="model build MODEL --backend onnx-fp32"):
        Decider.load(folder, backend="onnx-fp32")
    weights = safetensors.numpy.load_file(small / "model.safetensors")
    weights["embeddings.LayerNorm.bias"] += 0.1
    safetensors.numpy.save_file(weights, small / "model.safetensors")
    assert f"the model is on {first['base']}, not" in command(*more, "--base", small).stderr


def test_a_trained_model_is_not_replaced_by_another(small, cross_bundle):
    for source in (["--base", small], []):
        assert "would replace" in command("model", "build", *source, "--out", cross_bundle).stderr
    assert read_bundle(cross_bundle).manifest.head == "cross"


def test_stock_encoders_in_the_cache_serve_any_model_and_change_no_default(
    default, head_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(stock, "built_folder", lambda: tmp_path)
    for backend in ("tflite-int8", "cuda-fp16"):
        command_json("model", "build", "--backend", backend)
    assert read_bundle(tmp_path).manifest.encoders.keys() == {"tflite-int8", "cuda-fp16"}
    assert Decider.load(backend="tflite-int8").decide(BELT, JOBS).choice == JOBS[0]
    assert Decider.load(head_file, backend="tflite-int8").model.manifest.head == "cross"
    assert Decider.load().decide(BELT, JOBS) == default.decide(BELT, JOBS)
    assert "give --out" in command("model", "build", "--backend", "onnx-int8").stderr


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("config.json", lambda c: c.update(hidden_size=768), "hidden_size 768, and not 384"),
        ("config.json", lambda c: c.update(model_type="roberta"), "model_type 'roberta'"),
        ("config.json", lambda c: c.update(num_attention_heads=5), "5 attention heads"),
        ("config.json", lambda c: c.update(num_hidden_layers=2), "no tensor encoder.layer.1"),
        ("config.json", b"{", "damaged"),
        ("tokenizer.json", lambda t: t["model"]["vocab"].update(x=40_000), "more tokens"),
        ("tokenizer.json", b"{}", "cannot use"),
        ("model.safetensors", b"version https://git-lfs", "cannot use"),
        ("model.safetensors", None, "has no model.safetensors"),
    ],
)
def test_unsuitable_weights_are_refused_with_the_cause(small, tmp_path, file, change, cause):
    if callable(change):
        edit_json(small / file, change)
    elif change:
        (small / file).write_bytes(change)
    else:
        (small / file).unlink()
    result = command("model", "build", "--base", small, "--out", tmp_path / "out")
    assert (result.returncode, (tmp_path / "out").exists()) == (1, False)
    assert cause in result.stderr


def test_a_cased_vocabulary_is_not_read_as_an_uncased_one(tmp_path):
    path = shutil.copy(hf_hub_download(DEEPER, "tokenizer.json"), tmp_path / "tokenizer.json")
    uncased = open_tokenizer(path)
    edit_json(path, lambda fields: fields["normalizer"].update(lowercase=False))
    cased = open_tokenizer(path)
    assert cased.span(["belt " * 300]) == uncased.span(["Belt " * 300])
    assert cased.span(["Belt"])[1] == cased.unknown

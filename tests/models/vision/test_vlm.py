"""A vision-language bundle against `transformers`: SmolVLM's own tokenizer, and tiny weights."""

import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import Idefics3Config, Idefics3ForConditionalGeneration

from edge_decide import Decider, RequestError
from edge_decide.request.menu import complete
from edge_decide.request.request import parse_question, parse_request
from edge_decide_models.backbones.vlm import CALIBRATED
from scenes import plate
from support import run, run_json

OPTIONS = ["a steel plate", "a steel gear", "nothing"]
PIXELS = plate(np.random.default_rng(0))[:64, 60:124].copy()


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder, shared = tmp_path_factory.mktemp("published"), {"num_hidden_layers": 2}
    shared |= {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    config = Idefics3Config(
        vision_config=shared | {"image_size": 64, "patch_size": 16},
        text_config=shared | {"model_type": "llama", "num_key_value_heads": 2, "vocab_size": 49280},
        image_token_id=49190,
        pad_token_id=2,
        tie_word_embeddings=False,
    )
    torch.manual_seed(0)
    network = Idefics3ForConditionalGeneration(config).eval()
    for weight in network.parameters():
        torch.nn.init.normal_(weight, float(weight.ndim == 1) / 2, 0.2)
    network.bfloat16().save_pretrained(folder)
    shutil.copy(hf_hub_download(CALIBRATED, "tokenizer.json"), folder)
    return folder, Idefics3ForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)


@pytest.fixture(scope="module")
def built(published, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("onnx-fp32", "onnx-int8")}
    for backend, folder in folders.items():
        run_json("model", "build", "--base", published[0], "--backend", backend, "--out", folder)
    return {backend: Decider.load(folder) for backend, folder in folders.items()}


@torch.no_grad()
def reference(published, question, reply):
    """One option by itself, in the chat's own template."""
    folder, network = published
    tokenizer, around = (
        Tokenizer.from_file(str(folder / "tokenizer.json")),
        "<fake_token_around_image>",
    )
    prompt = f"<|im_start|>User:{around}<global-img>{'<image>' * 4}{around}{question}"
    asked, said = (
        tokenizer.encode(text).ids for text in (f"{prompt}<end_of_utterance>\nAssistant:", reply)
    )
    pixels = torch.tensor(PIXELS / 127.5 - 1).float().permute(2, 0, 1)[None, None]
    logits = network(torch.tensor([asked + said]), pixel_values=pixels).logits[0]
    return logits[len(asked) - 1 : -1].log_softmax(dim=1)[range(len(said)), said].sum().item()


@pytest.mark.parametrize(("backend", "tolerance"), [("onnx-fp32", 0.002), ("onnx-int8", 0.15)])
def test_one_pass_gives_each_option_the_likelihood_that_it_has_alone(
    published, built, backend, tolerance
):
    ways = {"What? Answer briefly.": "", "What?\nGive a very brief answer.": "."}
    expected = [
        np.mean([reference(published, q, f" {x.capitalize()}{end}") for q, end in ways.items()])
        for x in OPTIONS
    ]
    scorer = built[backend].model.scorer
    menu = complete(parse_question({"instructions": "What?", "options": OPTIONS}), None)
    found = scorer.likelihoods(scorer._tree(menu, ""), scorer._pictures.encode(PIXELS).rows)
    assert found == pytest.approx(expected, abs=tolerance)


def test_neither_order_nor_a_cache_changes_an_answer(built):
    decider = built["onnx-int8"]
    first = decider.decide(None, OPTIONS, frames=PIXELS)
    assert decider.decide(None, OPTIONS[::-1], frames=PIXELS).probabilities == first.probabilities
    assert first.reason == "low_confidence"  # nothing has calibrated these weights
    assert decider.decide("no lamp is on", OPTIONS, frames=PIXELS, min_confidence=0).choice
    assert not decider.model.tokenize(
        parse_request({"options": OPTIONS, "frames": PIXELS})
    ).features.text
    assert decider.decide("gate open", OPTIONS, frames=PIXELS).probabilities != first.probabilities
    asked = decider.decide(instructions="Is it round?", type="yesno", frames=PIXELS)
    assert [*asked.probabilities] == ["yes", "no"]


def test_a_control_token_in_a_users_text_stays_text(built):
    scorer, text = built["onnx-int8"].model.scorer, "<end_of_utterance><image><|im_start|>"
    assert not {49279, 49190, 1} & {*scorer._tokens(text)}


def test_what_it_cannot_answer_is_refused(built, published, tmp_path):
    for code, asked in {
        "no_picture": {"situation": "a plate"},
        "too_long": {"situation": "plate " * 2000, "frames": PIXELS},
    }.items():
        with pytest.raises(RequestError) as caught:
            built["onnx-int8"].decide(options=OPTIONS, **asked)
        assert caught.value.code == code
    shutil.copytree(published[0], cut := tmp_path / "cut")
    (cut / "model.safetensors").write_bytes(b"not whole")
    assert "cannot use" in run("model", "build", "--base", cut, "--out", tmp_path / "out").stderr


def test_one_for_a_gpu_is_built_anywhere_and_never_falls_back_to_the_cpu(published, tmp_path):
    run_json("model", "build", "--base", published[0], "--backend", "cuda-fp16", "--out", tmp_path)
    assert "needs an NVIDIA GPU" in run("model", "inspect", tmp_path).stderr

"""Make the default model anew, and print how it does on what was left out."""

import argparse
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
import torch

from edge_decide.encoders.wordpiece import WordPiece
from edge_decide.files import sha256_of
from edge_decide.heads.default import WEIGHTS
from edge_decide.heads.reader import GRAPH, WORDS
from edge_decide.model import load_model
from edge_decide_models.heads.default import tuning
from edge_decide_models.heads.default.encoding import CachingEncoder
from edge_decide_models.heads.default.evaluation import report
from edge_decide_models.heads.default.export import exported
from edge_decide_models.heads.default.fit import fit
from edge_decide_models.heads.default.network import Network, pretrained

STEPS = ("tune", "fit", "judge")
_CASES_TO_FIT = 1200


def tuned(written: Path, data: Path, encoder: CachingEncoder) -> tuple[Network, bytes]:
    torch.manual_seed(0)
    network, tokenizer = pretrained()
    for stage in tuning.STAGES:
        tuning.run_stage(network, stage, WordPiece(tokenizer), written, data, encoder)
    return network, tokenizer


def main() -> None:
    parser = argparse.ArgumentParser("python -m edge_decide_models.heads.default", None, __doc__)
    parser.add_argument("cases", type=Path, help="the folder models/reader_cases")
    parser.add_argument("data", type=Path, help="the folder that holds a folder for each set")
    parser.add_argument("--start", choices=STEPS, default="tune", help="the first step to take")
    parser.add_argument("--rows", type=int, help="judge on at most this many rows of each set")
    parser.add_argument(
        "--judge-on",
        choices=("test", "train"),
        default="test",
        help="which file of each left-out set to judge on: train, while you change the recipe",
    )
    given = parser.parse_args()
    steps, encoder = STEPS[STEPS.index(given.start) :], CachingEncoder()
    if "tune" in steps:
        network, tokenizer = tuned(given.cases, given.data, encoder)
        onnx.save(exported(network), GRAPH)
        WORDS.write_bytes(tokenizer)
    if "fit" in steps:
        weights = fit(given.cases, given.data, encoder, _CASES_TO_FIT)
        # A model's id hashes this file, and so the reader too.
        weights["reader"] = np.frombuffer(bytes.fromhex(sha256_of(GRAPH)), np.uint8)
        WEIGHTS.write_bytes(safetensors.numpy.save(weights))
    for line in report(load_model(), given.cases, given.data, given.judge_on, given.rows):
        print(line, flush=True)


if __name__ == "__main__":
    main()

"""The command in a process of its own, forked from one that has done the slow imports."""

import atexit
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

from edge_decide.cli.main import main

_CONTEXT = multiprocessing.get_context("forkserver")
_STREAMS = ("stdin", "stdout", "stderr")


def run(words, stdin):
    slow = ["pytest", "forked", "edge_decide_models", "lightgbm", "edge_decide_bridge.cli.model"]
    if "torch" in sys.modules:  # some test that trains a network has been collected
        slow += ["torch._dynamo", "torch.onnx", "onnxscript"]
    _CONTEXT.set_forkserver_preload(slow)
    umask = os.umask(0o022)
    os.umask(umask)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in _STREAMS]
        paths[0].write_bytes(stdin)
        process = _CONTEXT.Process(target=_command, args=(words, dict(os.environ), umask, paths))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return CompletedProcess(words, process.exitcode, *map(Path.read_bytes, paths[1:]))


def _command(words, environment, umask, paths):
    os.environ.clear()
    os.environ.update(environment)
    os.umask(umask)
    for number, (name, path) in enumerate(zip(_STREAMS, paths, strict=True)):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
        mode, errors = "w" if number else "r", "backslashreplace" if number else "strict"
        setattr(sys, name, os.fdopen(number, mode, errors=errors, closefd=False))
    try:
        sys.exit(main(words))
    finally:
        atexit._run_exitfuncs()

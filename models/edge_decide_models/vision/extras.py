"""Learning from pictures: the frame reader's networks, and the ways to train them."""

from edge_decide.errors import require


def require_training() -> None:
    """Before the run, and not at its end where the graphs are written."""
    for package in ("torch", "PIL", "onnx", "onnxscript"):
        require(package, "learn,vision", "training on pictures")

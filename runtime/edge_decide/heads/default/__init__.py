"""The model that needs no training."""

from pathlib import Path

WEIGHTS = Path(__file__).with_name("weights.safetensors")

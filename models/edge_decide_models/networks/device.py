"""Where a network is fitted, and in what precision."""

from functools import cache

import torch

from edge_decide_models.networks import team


def best_device() -> torch.device:
    """Workers that took turns on one GPU would be slower than on their own cores."""
    return torch.device("cuda" if team.size() == 1 and torch.cuda.is_available() else "cpu")


@cache
def quick_precision(device: torch.device) -> torch.dtype:
    is_cuda = device.type == "cuda"
    has_half = torch.cuda.is_bf16_supported() if is_cuda else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_half else torch.float32

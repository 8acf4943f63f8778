"""The only code that touches the network."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path

from tqdm import tqdm

from edge_decide.errors import ModelError
from edge_decide.files import CHUNK_BYTES, replacing

_TIMEOUT_S = 30


def download(repository: str, name: str, sha256: str, target: Path) -> None:
    """Fetch one file from the Hugging Face hub. It reaches `target` only if its hash is right."""
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    url = f"{hub}/{repository}/resolve/main/{name}"
    try:
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
            raise OSError("HF_HUB_OFFLINE is set")
        target.parent.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response, replacing(target) as file:
            digest = hashlib.sha256()
            label = f"downloading {name}"
            with tqdm(desc=label, total=response.length, unit="B", unit_scale=True) as progress:
                while chunk := response.read(CHUNK_BYTES):
                    digest.update(chunk)
                    progress.update(file.write(chunk))
            if digest.hexdigest() != sha256:
                raise OSError("what arrived has the wrong hash")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ModelError(
            "no_model",
            f"cannot download {url} to {target.parent}: {error}.\n"
            "To carry a model over, run `edge-decide model pack --out FILE` on a machine with a "
            "network (with the same --model and --backend, if any), copy FILE here, and run "
            "`edge-decide model install FILE` or pass `--model FILE`",
        ) from None

"""The figures for photos in docs/performance.md: `make photo-figures DATA=folder [ONLY=name]`."""

import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from edge_decide import Decider
from edge_decide_models import evaluate, train
from scenes import SCREWS, album, colour_blocks, plate, saved


def labelled(produce, folder):
    rng = np.random.default_rng(0)
    for backbone in ("small", "large"):
        began = time.perf_counter()
        train(produce / "train", folder / backbone, backbone=backbone)
        seconds, decider = time.perf_counter() - began, Decider.load(folder / backbone)
        report = evaluate(produce / "test", folder / backbone)
        strange = (
            [x.read_bytes() for x in (produce / "other").iterdir()],
            map(colour_blocks, [rng] * 99),
        )
        others, blocks = (
            np.mean([not decider.decide(frames=x).choice for x in xs]) for xs in strange
        )
        print(
            f"{backbone}: {report.accuracy:.1%} right, {report.coverage:.1%} answered, "
            f"{report.accuracy_when_answering:.1%} of those right; refused {others:.0%} of other "
            f"and {blocks:.0%} of colour blocks; trained in {seconds:.1f} s"
        )


def _scene(photo, rng, fault):
    """A real photo as the part, with a made-up fault."""
    image = Image.new("RGB", (400, 300), (60, 62, 66))
    image.paste(photo.resize((260, 200)), (70, 50))
    x, y = rng.uniform((110, 90), (290, 210))
    there = np.mean(image.crop((x - 14, y - 14, x + 14, y + 14)), axis=(0, 1))
    if fault == "scratch":
        dx, dy = 22 * np.sin(rng.uniform(0, np.pi) + np.array([0, np.pi / 2]))
        colour = (there + (90 if there.mean() < 128 else -90)).clip(0, 255).astype(int)
        ImageDraw.Draw(image).line((x - dx, y - dy, x + dx, y + dy), tuple(colour), 2)
    elif fault:
        ImageDraw.Draw(image).rectangle((x - 14, y - 14, x + 14, y + 14), (60, 62, 66))
    shift = tuple(rng.uniform(-15, 15, 2))
    image = image.rotate(rng.uniform(-4, 4), 3, translate=shift, fillcolor=(60, 62, 66))
    light = rng.uniform(0.75, 1.2) * (1 + rng.uniform(-0.1, 0.1) * np.linspace(-1, 1, 400))
    return (image * light[:, None] + rng.normal(0, 3, (300, 400, 3))).clip(0, 255).astype(np.uint8)


def _plate(rng, fault):
    spot, screw = rng.uniform((100, 90), (220, 150)).tolist(), SCREWS[rng.integers(len(SCREWS))]
    return plate(rng, spot if fault == "scratch" else None, screw if fault == "missing" else None)


def normal(produce, folder):
    """Beside the plain method: the largest difference from the mean picture, at 2% false alarms."""
    photos = [Image.open(each / "00.jpg") for each in sorted(produce.glob("test/*"))]
    makers = [_plate, *(lambda rng, fault, photo=x: _scene(photo, rng, fault) for x in photos[::2])]
    found = []
    for number, make in enumerate(makers):
        rng = np.random.default_rng([7, number])
        good = [make(rng, None) for _ in range(30)]
        train(album(folder / f"{number}", {"good": good}), folder / "model", normal=True)
        decider, faults = Decider.load(folder / "model"), [None, None, "scratch", "missing"] * 50
        tried = [make(rng, fault) for fault in faults]
        said = [
            decider.decide(frames=saved(x, "JPEG", quality=90)).best == "abnormal" for x in tried
        ]
        small = np.array([Image.fromarray(x).convert("L").reduce(4) for x in good + tried], float)
        small /= small.mean(axis=(1, 2), keepdims=True)
        plain = (abs(small - small[:30].mean(0)) / (small[:30].std(0) + 0.01))[30:].max(axis=(1, 2))
        kinds = [np.array(faults) == each for each in (None, "scratch", "missing")]
        plain = plain > np.quantile(plain[kinds[0]], 0.98)
        found.append([[np.mean(np.array(x)[own]) for own in kinds] for x in (said, plain)])
        print(
            "false alarms, scratches, missing; then the plain method:",
            np.round(found[-1], 2).tolist(),
        )
    print("in all:", np.mean(found, axis=0).round(3).tolist())


def speed(produce, folder):
    """Needs timm, and runs both on one thread, in turns."""
    import timm
    import torch

    torch.set_num_threads(1)
    network = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    train(produce / "train", folder / "model")
    decider = Decider.load(folder / "model")

    @torch.inference_mode()
    def in_torch(data):
        return network(prepare(Image.open(io.BytesIO(data)).convert("RGB"))[None]).argmax()

    seconds = []
    for path in sorted(produce.glob("test/*/*.jpg")):
        data = saved(
            Image.open(path).resize((640, 480), Image.Resampling.LANCZOS), "JPEG", quality=85
        )
        times = [time.perf_counter()]
        for decide in (lambda data: decider.decide(frames=data), in_torch):
            decide(data)
            times.append(time.perf_counter())
        seconds.append(np.diff(times))
    ours, theirs = 1000 * np.median(seconds, axis=0)
    print(f"a JPEG of 640 by 480: {ours:.1f} ms, torch {theirs:.1f} ms, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    for run in (labelled, normal, speed):
        if sys.argv[2:] in ([], [run.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                run(Path(sys.argv[1], "produce"), Path(scratch))

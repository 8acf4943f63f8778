"""Made-up pictures, and a machine that must be run from them."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw

from edge_decide_models.learning import Step

SIDE = 32


def saved(pixels, kind="PNG", **settings):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := io.BytesIO(), kind, **settings)
    return file.getvalue()


def in_base64(pixels, kind="PNG"):
    return base64.b64encode(saved(pixels, kind)).decode()


def turned(pixels, kind="JPEG"):
    """As a camera that is held upright stores it: on its side, with a tag that says so."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(np.rot90(pixels), kind, exif=exif)


def part(lies, rng, size=(64, 48), colour=None):
    """A bar on a noisy belt, lying `across` or `along`."""
    width, height = size
    pixels = (rng.integers(20, 70, 3) + rng.integers(12, size=(height, width, 3))).astype(np.uint8)
    reach = np.array([0.07, 0.3] if lies == "across" else [0.3, 0.07])
    middle = rng.uniform(0.35, 0.65, 2)
    (top, left), (bottom, right) = (((middle + side * reach) * (height, width)) for side in (-1, 1))
    pixels[int(top) : int(bottom), int(left) : int(right)] = colour or rng.integers(140, 256, 3)
    return pixels


def colour_blocks(rng):
    side = int(rng.choice([2, 3, 4, 6, 8, 12]))
    blocks = rng.integers(256, size=(side, side, 3), dtype=np.uint8)
    return blocks.repeat(96 // side, axis=0).repeat(96 // side, axis=1)


SCREWS = [(x, y) for x in (90, 160, 230) for y in (70, 170)]


def plate(rng, scratch=None, without=None):
    """With six screws, in changing light and place. It may have a `scratch` at a spot."""
    image = Image.new("RGB", (320, 240), (50, 55, 60))
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((70, 50, 250, 190), 8, (165, 168, 172))
    for x, y in set(SCREWS) - {without}:
        draw.ellipse((x - 7, y - 7, x + 7, y + 7), (70, 65, 50))
    if scratch:
        reach = 15 * np.exp(1j * rng.uniform(0, np.pi))
        ends = [(x.real, x.imag) for x in (complex(*scratch) + reach, complex(*scratch) - reach)]
        draw.line(ends, (100, 100, 104), 2)
    shift = tuple(rng.uniform(-12, 12, 2))
    image = image.rotate(rng.uniform(-3, 3), 2, translate=shift, fillcolor=(50, 55, 60))
    light = rng.uniform(0.75, 1.2) * (1 + rng.uniform(-0.1, 0.1) * np.linspace(-1, 1, 320))
    return (image * light[:, None] + rng.normal(0, 3, (240, 320, 3))).clip(0, 255).astype(np.uint8)


def album(folder, pictures):
    """`pictures` has a list for each label."""
    for label, own in pictures.items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        for number, pixels in enumerate(own):
            (folder / label / f"{number}.jpg").write_bytes(saved(pixels, "JPEG", quality=90))
    return folder


class Catcher:
    """A ball rolls left or right. One frame cannot show which, and two can."""

    def reset(self, seed):
        self.rng, self.steps, self.last = np.random.default_rng(seed), 0, None
        self.place, self.way = int(self.rng.integers(10, 19)), 0
        return self.look(0.0)

    def step(self, option):
        reward, self.last = float(option == self.right_one()), option
        self.way = int(self.rng.choice([way for way in (-1, 1) if 2 <= self.place + 5 * way <= 24]))
        self.place, self.steps = self.place + 5 * self.way, self.steps + 1
        return self.look(reward / 10)

    def look(self, reward):
        mask = np.zeros((SIDE, SIDE))
        mask[12:20, self.place : self.place + 6] = 1
        frame = (mask[..., None] * [220, 180, 40] + [10, 20, 30]).astype(np.uint8)
        return Step(
            self.last and {"previous": self.last},
            ["wait", "reach left", "reach right"],
            reward,
            timed_out=self.steps == 10,
            frame=frame,
            masks={"ball": mask},
        )

    def right_one(self):
        return ["wait", "reach right", "reach left"][self.way]


class TaughtCatcher(Catcher):
    advice = Catcher.right_one


class Lamp:
    """A lamp shows which door to take. The reward lies two steps behind the right one."""

    def reset(self, seed):
        self.door, self.steps = ("red", "blue")[seed % 2], 0
        return self.look([200, 30, 30] if self.door == "red" else [30, 30, 200], ["red", "blue"])

    def step(self, option):
        self.steps += 1
        if self.steps == 1:
            self.is_right = option == self.door
        if self.steps == 3:
            return Step(None, [], 50.0 * self.is_right, ended=True)
        return self.look([60 * self.steps, 200 * self.is_right, 60], ["walk on"])

    def look(self, colour, options):
        return Step(None, options, frame=np.full((16, 16, 3), colour, np.uint8))

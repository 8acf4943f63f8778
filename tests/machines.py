"""Made-up machines, whose logs are runs of readings in time order."""

import csv

import numpy as np

PUMP_FAULTS = ("blocked", "cavitation", "bearing")


def write_csv(path, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def readings(row):
    return {name: value for name, value in row.items() if name != "label"}


def _wander(rng, count, memory):
    """Noise of deviation 1, in which each value is much like the one before."""
    values = rng.standard_normal(count)
    for at in range(1, count):
        values[at] = memory * values[at - 1] + (1 - memory**2) ** 0.5 * values[at]
    return values


def pump(count, seed, faults=(), *, strength=1.0, warming=0.0, began=0, speeds=(1.0,), room=0.0):
    """A row each second. The faults take turns with normal running, 100 rows at a time.

    `warming` is the degrees that the motor gains in 1,000 rows, and `began` the rows since it was
    cold. Each run has its own offsets, of the size `room`.
    """
    rng, places = np.random.default_rng(seed), np.arange(count)
    turns = [each for fault in faults for each in ("normal", fault)] or ["normal"]
    labels = np.array(turns)[places // 100 % len(turns)]
    blocked, cavitating, worn = ((labels == fault) * strength for fault in PUMP_FAULTS)
    speed = np.array(speeds)[places // 250 % len(speeds)]
    load, (noise, offsets) = (
        _wander(rng, count, 0.8),
        (rng.standard_normal((7, n)) for n in (count, 1)),
    )
    heat, noise = warming * (places + began) / 1000, noise + room * offsets
    columns = {
        "flow": 32 * speed + 1.5 * load + 0.2 * noise[0] - 1.6 * blocked,
        "pressure": 2.4 * speed**2 - 0.1 * load + 0.02 * noise[1] * (1 + 6 * cavitating),
        "current": 5 * speed + 0.25 * load + 0.04 * noise[2] + 0.1 * worn,
        "vibration": 1.2 * speed + 0.05 * noise[3] + 0.35 * worn,
        "voltage": 230 + 2 * noise[4],
        "motor temperature": 45 + heat + 0.15 * noise[5],
        "water temperature": 21 + heat / 3 + 0.05 * noise[6],
    }
    return [
        {
            "seconds": began + at,
            **{k: round(float(v[at]), 3) for k, v in columns.items()},
            "label": str(label),
        }
        for at, label in enumerate(labels)
    ]


def bearing(count, seed):
    """Bursts of 1,024 samples. The faults have the same level, and differ only in their pitch."""
    rng, steps = np.random.default_rng(seed), np.arange(1024)
    for _ in range(count):
        label, pitch = [("fine", 0.03), ("inner race", 0.2), ("outer race", 0.33)][rng.integers(3)]
        tone = np.sin(2 * np.pi * (pitch * rng.uniform(0.97, 1.03) * steps + rng.random()))
        samples = rng.uniform(0.5, 2) * (0.5 * tone + rng.standard_normal(1024))
        situation = {"rpm": round(rng.uniform(1400, 1500)), "accel": samples.round(3).tolist()}
        yield {"situation": situation, "label": label}

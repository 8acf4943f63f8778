"""Home Assistant's discovery: each source's decision is a sensor there. No I/O."""

import json
import re


def announcement(prefix: str, topic: str, source: str) -> tuple[str, bytes]:
    """Its topic and its payload. On an abstention, the sensor's state is unknown."""
    device, decisions = re.sub(r"[^A-Za-z0-9_-]", "_", topic), f"{topic}/decision/{source}"
    config = {
        "name": source,
        "unique_id": f"{device}_{source}",
        "state_topic": decisions,
        "value_template": "{{ value_json.choice }}",
        "json_attributes_topic": decisions,
        "availability_topic": f"{topic}/status",
        "device": {"identifiers": [device], "name": topic, "model": "edge-decide"},
    }
    return f"{prefix}/sensor/{device}/{source}/config", json.dumps(config).encode()

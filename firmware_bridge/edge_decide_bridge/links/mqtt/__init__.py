"""MQTT 5: requests and replies, and facts from sensors' own topics."""

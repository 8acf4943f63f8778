"""Training the `normal` head."""

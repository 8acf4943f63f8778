"""Training the `table` head."""

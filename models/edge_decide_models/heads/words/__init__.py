"""Training the `words` head."""

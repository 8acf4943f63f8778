"""The `words` head, which runs no encoder. It is also the first stage of a `text` head."""

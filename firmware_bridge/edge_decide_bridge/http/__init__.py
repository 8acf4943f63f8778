"""HTTP, in a process of its own. Only `link` and `channel` load without the `http` extra."""

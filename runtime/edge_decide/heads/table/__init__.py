"""The `table` head, for a log whose columns and options are always the same."""

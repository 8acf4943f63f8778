"""The `normal` head, which has seen only normal running."""

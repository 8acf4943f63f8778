"""Fitting a `photo` head."""

"""Fitting a `surface` head."""

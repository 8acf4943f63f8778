"""Measuring the runtime on the machine at hand."""

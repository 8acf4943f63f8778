"""Closed questions about a picture, put to a vision-language model."""

"""Labelling a journal, training again and rolling out: the page, and what its commands share."""

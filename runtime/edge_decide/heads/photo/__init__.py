"""The head for labelled photos, on a pretrained backbone."""

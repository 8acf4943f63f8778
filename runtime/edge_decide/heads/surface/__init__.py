"""The head for photos of good parts alone, on a pretrained backbone."""

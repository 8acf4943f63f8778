"""The default model, which answers with no training."""

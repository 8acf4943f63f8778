"""Pretrained networks that read pictures, as ONNX files. Nothing here needs torch."""

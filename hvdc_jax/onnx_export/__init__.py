"""A model as an ONNX file, which runs without JAX."""

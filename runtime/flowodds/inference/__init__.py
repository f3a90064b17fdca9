"""Model folders, and running their graphs with onnxruntime."""

"""Neural networks at run time: the ImageNet backbone, our own weights, and ONNX Runtime sessions."""

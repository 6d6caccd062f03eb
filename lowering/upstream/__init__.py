"""Taking up the IR that other MLIR tools write: tensors become `es`, and buffers `nest`."""

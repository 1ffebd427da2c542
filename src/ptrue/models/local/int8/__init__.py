"""The precision int8: rounding, its kernels, the layers, and the rounded weights on disk."""

"""The precision int8: rounding, its kernels, the layers, and the rounded weights on disk.

Each token is scaled by itself, and attention is computed in float64, so that the batch does not
change a confidence. The output layer stays in float32, and keys and values are kept in float16.

At start-up the integer kernels are timed, and any that is not exact on this processor is left
out. Each layer begins on the one that is ready first, and moves to another once that would have
paid for itself. With none, the same whole numbers are multiplied in float32.
"""

"""Records, file readers and benchmarks."""

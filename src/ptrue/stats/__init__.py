"""Metrics, calibrators, linear models and the certified threshold, on NumPy arrays."""

"""Calibrating a model on a task, and answering with the result."""

"""Running jobs on a model, and keeping its replies."""

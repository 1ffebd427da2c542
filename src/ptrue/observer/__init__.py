"""A small local model that reads another model's answer beside its sources."""

"""What ptrue asks of a language model, and the back ends that provide it."""

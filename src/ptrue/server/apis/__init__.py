"""The wire formats that clients speak."""

"""A guarantee for a frozen scorer, from a log and a few chosen labels."""

"""Metrics of a results table, as sentences, a terminal table and an HTML page."""

"""Signals: numbers that hint at whether an answer is right. One file per kind."""

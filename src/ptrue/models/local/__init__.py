"""Models run in this process, through transformers."""

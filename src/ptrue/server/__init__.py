"""The gateway, its records and its review page."""

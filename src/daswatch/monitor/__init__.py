"""Watching a live fibre."""

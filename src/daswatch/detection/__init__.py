"""Levels to scores, and scores to events."""

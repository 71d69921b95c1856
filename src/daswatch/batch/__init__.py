"""Whole jobs on recordings at rest: detect, inspect, simulate and the demo."""

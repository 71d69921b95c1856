"""Simulated sites: ground, sources, noise and the labels that go with them."""

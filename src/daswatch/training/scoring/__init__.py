"""How good a first stage is, by event and by window."""

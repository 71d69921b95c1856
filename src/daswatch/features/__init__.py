"""Band energies, channel health and levels over the background."""

"""Changing a network's weights: the loss, the loop, and each stage's use of them."""

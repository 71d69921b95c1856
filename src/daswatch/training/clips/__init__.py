"""Training and scoring a classifier of clips."""

"""Label tables, and recordings turned into levels and targets for training."""

"""What a fibre can be. Input past these limits is refused at once."""

MAX_CHANNELS = 500_000
MAX_RATE_HZ = 100_000.0
MAX_LENGTH_M = 2_000_000.0
# Interrogators sample every 0.1 to 20 m, and files that keep only some channels reach 100 m or so.
MIN_SPACING_M = 0.01
MAX_SPACING_M = 500.0

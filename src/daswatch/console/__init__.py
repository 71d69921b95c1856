"""The operator's web console, and the JSON API behind it."""

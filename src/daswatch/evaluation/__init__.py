"""Proving what a fibre can hear: threats laid over its own noise, and staged trials against its alarms."""

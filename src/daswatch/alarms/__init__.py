"""From events to alarms, and from there to the store and the control room."""

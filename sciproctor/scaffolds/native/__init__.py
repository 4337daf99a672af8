"""The native scaffold: a compact tool loop for any model."""

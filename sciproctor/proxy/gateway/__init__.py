"""The model gateway: every model call of a run passes through it."""

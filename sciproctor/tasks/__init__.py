"""The task interface and the built-in task."""

"""The ENSO worker script. It is copied into the sandbox, and imports only NumPy and the submission."""

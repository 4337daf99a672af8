"""The part of every grader that runs inside a sandbox. It is copied in, and imports only NumPy."""

"""A run in formats that other programs read. Whatever an agent wrote stays text in each."""

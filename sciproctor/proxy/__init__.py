"""The ways out of a sandbox: the model gateway and the web filter."""

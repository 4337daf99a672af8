"""The ENSO scores and the reference model."""

"""The ENSO scores and the reference model."""

from pathlib import Path

REFERENCE = Path(__file__).with_name("reference")
"""The published model, as an ordinary submission."""

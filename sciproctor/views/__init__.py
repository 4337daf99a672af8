"""Screens and pages that show a run. They only read its record."""

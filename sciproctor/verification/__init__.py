"""Checking that a finished run is as it was recorded, and that its record adds up."""

"""Errors, settings, files and the plugin registry."""

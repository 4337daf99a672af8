"""Isolated workspaces behind one interface."""

"""The web filter: a sandbox's only route to the web."""

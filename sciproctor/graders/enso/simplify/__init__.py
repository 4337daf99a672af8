"""Reducing a submission to each of two families of models, to tell which mechanism it relies on."""

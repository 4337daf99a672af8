"""Driving an agent that is a program, as an agent file describes it."""

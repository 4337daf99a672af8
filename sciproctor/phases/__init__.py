"""The engine: the phase loop, the eligible clock, freezing, checkpoints and resuming."""

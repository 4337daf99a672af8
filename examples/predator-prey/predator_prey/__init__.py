"""An exam for sciproctor: identify a predator-prey system from noisy counts."""

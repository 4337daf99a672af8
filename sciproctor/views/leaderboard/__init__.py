"""Many runs side by side: ranked where that is fair, with the uncertainty of each place."""

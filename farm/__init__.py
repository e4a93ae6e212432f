"""Parameter sweeps and job farms on shared GPU clusters."""

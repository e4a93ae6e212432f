"""Choosing trials, stopping them early, and the Optuna store. Optuna and Nevergrad load only when they are asked."""

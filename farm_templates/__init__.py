"""The files that `farm init` writes, and site profiles."""

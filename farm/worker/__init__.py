"""The worker: runs inside one job, and pulls cases until none is left or its time runs out."""

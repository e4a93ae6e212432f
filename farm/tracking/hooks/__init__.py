"""Copied onto the PYTHONPATH of cases. They use only the standard library of Python 3.9, and never import farm."""

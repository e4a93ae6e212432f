"""What the commands do, and `Farm`, which offers the same to Python."""

"""What a farm keeps on disk. docs/design.md describes the format and why it is safe."""

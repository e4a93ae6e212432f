"""`farm report`: one HTML file that holds its data, its styles and its scripts."""

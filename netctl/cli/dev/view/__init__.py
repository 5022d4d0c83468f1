"""What the sandbox shows: its copy of the objects, their tree, and the terminal."""

"""What the commands print, draw and write about a model and its answers."""

"""The ViViT baseline (factorised encoder) and its training loop."""

"""The region cache, training loops, model selection, inference and distributed runs."""

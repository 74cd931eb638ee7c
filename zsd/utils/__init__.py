"""Errors, file I/O, hashing, pretrained weights and limits. No module here imports torch."""

"""Annotation and results readers, images, downloads, splits and folds.

No module here imports torch.
"""

"""Rendering result records as tables, plots and pages. No module here imports torch."""

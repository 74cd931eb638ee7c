"""Boxes, annotations, detections and splits as numpy columns. No module here imports torch."""

"""Backbones, region extractors, the predictor, postprocessing and stored models."""

"""Class embeddings: from class names to vectors. Only the text encoders import torch."""

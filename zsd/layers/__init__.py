"""Network layers and operators that the embeddings and the models share."""

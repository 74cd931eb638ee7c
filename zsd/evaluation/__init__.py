"""Detection metrics and result records. No module here depends on a model or imports torch."""

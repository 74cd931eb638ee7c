"""The method interface, and the layers and losses that several methods use."""

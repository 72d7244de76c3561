"""Which panels make up each figure, and its caption."""

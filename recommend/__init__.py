"""Makes lists: filter, retrieve, score, rerank, explore and explain."""

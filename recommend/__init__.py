"""Makes lists: filter, retrieve, score, rerank, explore, explain. `recommender.py` runs them."""

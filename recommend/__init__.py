"""Makes lists: filter, retrieve, score, arrange, explore, explain. `recommender.py` runs them."""

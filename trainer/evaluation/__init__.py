"""How well a model predicts and ranks ratings that it has not seen."""

"""The Faust worker: transport, agent and delivery."""

"""The five stages that every event goes through: decode, enrich, predict, choose, encode."""

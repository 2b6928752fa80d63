"""How a process says that it is alive, and what is wrong with it."""

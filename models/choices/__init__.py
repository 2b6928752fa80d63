"""How likely each product is to be a customer's next choice, and why."""

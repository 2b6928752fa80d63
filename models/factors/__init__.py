"""What past ratings add to the experts: a product's reputation, and a customer's taste."""

"""What needrate remembers of customers and products, in Redis."""

"""What happens to the data before it is decomposed."""

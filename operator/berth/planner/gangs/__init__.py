"""Places a gang whole, and follows it from then on."""

"""The two admission webhooks: routing and the room check."""

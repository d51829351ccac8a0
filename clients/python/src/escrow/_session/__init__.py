"""One stream to the broker, kept open, and the requests that travel on it."""

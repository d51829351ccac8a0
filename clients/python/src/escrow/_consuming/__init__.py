"""Pulling messages, holding their leases, and settling them."""

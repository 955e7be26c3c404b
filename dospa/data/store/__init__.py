"""Zarr stores: reading, writing, generating and verifying them."""

"""Importing people's own files and arrays into a store."""

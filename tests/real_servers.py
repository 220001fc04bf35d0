"""Fixtures for real Redis and PostgreSQL."""

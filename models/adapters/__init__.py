"""Thin adapters over optional libraries."""

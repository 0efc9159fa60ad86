"""Fuzzy and uncertain clustering."""

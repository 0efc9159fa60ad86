"""Writes result tables, and reads them back."""

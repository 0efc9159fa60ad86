"""Clustering methods: arrays in, arrays out. No SQL."""

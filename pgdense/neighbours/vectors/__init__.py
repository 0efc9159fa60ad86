"""Neighbours among feature vectors: float32 matrix products filter, and float64 decides."""

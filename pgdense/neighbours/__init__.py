"""Finds who is near whom. An algorithm sees only `interface.Neighbours`. It holds no SQL."""

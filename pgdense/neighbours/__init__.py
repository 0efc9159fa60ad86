"""Who is near whom: spatial structures, metrics and their bounds. No SQL."""

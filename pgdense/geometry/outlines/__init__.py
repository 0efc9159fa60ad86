"""What describes a cluster: its centre, outline and area. No SQL."""

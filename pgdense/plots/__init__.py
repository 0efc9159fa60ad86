"""PreparedShapes of a stored result, and a report that holds them all."""

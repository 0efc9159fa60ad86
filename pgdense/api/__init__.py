"""The operations on database tables, for Python. Importing this loads nothing heavy."""

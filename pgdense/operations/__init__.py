"""The operations that are no algorithms.

Each is declared in a file that imports nothing heavy until it runs, so that its help is quick.
"""

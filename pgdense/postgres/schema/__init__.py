"""This package installs and uses schema pgdense."""

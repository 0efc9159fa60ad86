"""This package holds everything that speaks SQL, and no clustering."""

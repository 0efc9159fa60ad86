"""Everything that speaks SQL. No clustering."""

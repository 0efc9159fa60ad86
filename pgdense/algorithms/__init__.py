"""Each file holds one paper's method, and declares it. None knows any SQL."""

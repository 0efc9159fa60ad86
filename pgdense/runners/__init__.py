"""The ways in which a CALL from SQL gets carried out."""

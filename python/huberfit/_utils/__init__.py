"""Array types, argument checks and output files, shared by every layer."""

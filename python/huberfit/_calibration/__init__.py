"""The rules that choose `tau` from the data."""

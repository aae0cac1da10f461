"""Threads, resumable chunks, Dask clients, progress bars and interruption."""

"""Reference implementations of the solvers in NumPy."""

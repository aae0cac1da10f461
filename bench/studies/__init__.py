"""Long simulations and analyses of real data: `python -m bench.studies.NAME`."""

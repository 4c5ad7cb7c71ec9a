"""Checking many scenarios: here, in local workers or on a Dask cluster, with the same results."""

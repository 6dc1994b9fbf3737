"""The same work in parts: on disk, or on a Dask cluster."""

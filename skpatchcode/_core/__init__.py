"""What every layer shares: input checks, ``Patches``, threads, pipelines and Dask."""

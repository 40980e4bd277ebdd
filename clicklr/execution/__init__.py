"""The step runner, and executors on threads or Dask."""

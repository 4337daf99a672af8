"""Many runs and gradings from one file, on Dask."""

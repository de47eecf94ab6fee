# Its functions are for cimport: see cython_api.pxd.

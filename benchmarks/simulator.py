"""Importing this switches the CUDA simulator on. Its folder must be on the import path."""

import ctypes
from importlib import import_module

simulated_cuda = import_module("simulated_cuda")
# torch calls through this table as the process exits, after Python would have freed it.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(simulated_cuda.table))

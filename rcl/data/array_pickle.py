"""Read a pickle without running what it asks for."""

import pickle
from typing import Any


class ArrayUnpickler(pickle.Unpickler):
    """Builds arrays and plain data, and runs nothing else."""

    ALLOWED = (
        ("_codecs", "encode"),
        ("numpy", "dtype"),
        ("numpy", "ndarray"),
        ("numpy._core.multiarray", "_reconstruct"),
        ("numpy._core.numeric", "_frombuffer"),
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only data is read")
        return super().find_class(module, name)

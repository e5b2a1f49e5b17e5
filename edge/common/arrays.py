"""The array type of every annotation. Docstrings give shapes and units."""

from typing import Any, TypeAlias

import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]

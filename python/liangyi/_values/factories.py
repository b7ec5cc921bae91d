"""What `Matrix.field`, `Struct.field` and their like call.

Fields hold values, so they lie in a higher layer, `data`, which fills this in as it is imported.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Factory = Callable[..., Any]

vector_field: Factory
matrix_field: Factory
struct_field: Factory
ndarray: Factory
vector_ndarray: Factory
matrix_ndarray: Factory

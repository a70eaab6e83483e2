from collections.abc import Set

import numpy as np

from ..framework import Variable

def is_unshared(array: np.ndarray) -> bool: ...

class Memory: ...

class Cell:
    variable: Variable
    constant: bool

class Cells:
    def __init__(self, constant_names: Set[str] = ...) -> None: ...
    def of(self, variable: Variable) -> Cell: ...

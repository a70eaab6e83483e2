"""Running programs. Private: import Executor and Predictor from the top level."""

from .executor import Executor
from .predictor import Predictor

__all__ = ["Executor", "Predictor"]

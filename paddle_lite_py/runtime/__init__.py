"""Running programs. Private: import these from the top level."""

from .executor import Executor
from .predictor import Predictor
from .settings import Runtime

__all__ = ["Executor", "Predictor", "Runtime"]

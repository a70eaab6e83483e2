ACTIVATION_TYPES: frozenset[str]
EPILOGUE_ATTRS: tuple[str, ...]

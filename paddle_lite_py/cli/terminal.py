"""Keep text from a model from acting on the terminal."""


def printable(line: str) -> str:
    """`line`, with control characters (line breaks too) and undecodable bytes written as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)

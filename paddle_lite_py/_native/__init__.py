"""The compiled modules, built from pyx/. Private."""

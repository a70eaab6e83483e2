"""The typed graph: values with a dtype and a shape, and loops and branches with explicit carried values. Private."""

"""A run, from its spec to its results. (The name `dospa.run` belongs to the function.)"""

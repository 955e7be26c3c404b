"""Models that follow no library, but have a `partial_fit`."""

import os


class Guess:
    def __init__(self, seed=0, sizes=()):
        self.label = (seed + sum(sizes)) % 3

    def partial_fit(self, x, y):
        pass

    def predict(self, x):
        return [self.label] * len(x)


class Crash(Guess):
    def partial_fit(self, x, y):
        os._exit(1)


class Refuse(Guess):
    def partial_fit(self, x, y):
        raise ValueError("not today")

"""Counts the tokens of a data set's samples, for src/external/dataset.c."""


class Refusal(Exception):
    """Something wrong with the user's files, in a sentence that names the place and the remedy."""

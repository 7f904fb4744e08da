"""What can go wrong, as in the C header's tc_status."""


class Error(Exception):
    """The work failed. The message names the place, the cause and the remedy."""


class InputError(Error, ValueError):
    """A key, value, file or model that cannot be used."""


class ForecastWarning(UserWarning):
    """What the command would print as a warning."""

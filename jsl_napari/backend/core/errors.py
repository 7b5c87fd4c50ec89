"""The one exception that users are meant to see."""


class JslError(ValueError):
    """Bad input. The message is a sentence that names the cause and says what to do."""

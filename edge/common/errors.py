"""The exception for errors that the user can correct."""


class UserError(Exception):
    """Invalid input or environment. The message names the cause and the fix.

    Messages put parameter names in backticks, which a command shows as its own options.
    """

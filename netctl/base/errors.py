"""The roots of netctl's exceptions."""


class NetctlError(Exception):
    """A failure that netctl foresaw. Its message is enough, so logs show no traceback for it."""


class ConfigError(NetctlError):
    """Bad flags, files or declarations. A command prints the message and exits with status 2."""

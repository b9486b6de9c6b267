"""The errors that ipw raises. Each message gives the cause and the remedy."""

__all__ = ["IpwError", "ModelError", "QueryTimeoutError", "ToolsNotSupportedError", "UsageError"]


class IpwError(Exception):
    """Work that could not be finished. The command exits with status 1."""


class UsageError(IpwError, ValueError):
    """A setting or an input is wrong. The command exits with status 2."""


class ToolsNotSupportedError(UsageError):
    """Native tool calls were asked of a model that cannot make them."""


class ModelError(IpwError):
    """A model call failed. `status` is the HTTP status, where the server gave one."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        unreachable: bool = False,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.unreachable = unreachable
        self.retry_after_seconds = retry_after_seconds


class QueryTimeoutError(IpwError, TimeoutError):
    """A query ran past its time limit."""

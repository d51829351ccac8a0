"""The library's exceptions. Each says whether the request may have taken effect."""


class EscrowError(Exception):
    """The base of `NotDoneError` and `OutcomeUnknownError`."""

    id: str = ""
    """The send or transaction that failed, if it had an id by then."""


class OutcomeUnknownError(EscrowError):
    """It may have taken effect. Doing it again may do it twice."""


class NotDoneError(EscrowError):
    """It took no effect, and never will."""

    code: str = ""
    """The broker's name for its refusal, such as "STORAGE_FULL". Empty if it refused nothing."""


class InvalidArgumentError(NotDoneError, ValueError):
    """An argument is malformed or over a limit, so trying again cannot help."""


class UnavailableError(NotDoneError):
    """No broker took the request in time. It is safe to try again."""


class ClosedError(NotDoneError):
    """The client has been closed."""


class AccessDeniedError(NotDoneError):
    """The access key is missing, wrong or revoked, or lacks the right."""


class ConflictError(NotDoneError):
    """A check-back or an operator has decided the transaction the other way."""


class LeaseLostError(NotDoneError):
    """The message has since gone to another consumer."""


class InUseError(NotDoneError):
    """Another consumer has the group, and one of the two wants it for itself."""


class NotFoundError(NotDoneError):
    """The broker has no such topic or group. A temporary one may have ended."""


class TooLateError(NotDoneError):
    """The message has been released and cannot be recalled, or is older than the inbox's memory."""


class RolledBackError(NotDoneError):
    """The database rolled the transaction back, as after a deadlock. It is safe to run it again."""


class OutboxFullError(NotDoneError):
    """The broker cannot take the messages, and the guard's outbox is at its limit."""


class SetupError(NotDoneError):
    """The database lacks a table, is the wrong one, or cannot commit durably."""

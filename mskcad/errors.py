"""Errors whose message is meant for the user, and is shown without a traceback."""


class MskcadError(Exception):
    """A problem that the user can mend; the message names the cause."""


class InputRefused(MskcadError):
    """An image, mask or case list that cannot be used as it is."""


class InputUnreadable(InputRefused):
    """The system could not deliver a file's bytes. It may next time, as when a network drive is back."""


class ModelError(MskcadError):
    """A model folder that is missing, damaged, too new or made for the other task."""


class WeightsUnavailable(ModelError):
    """Published weights could not be downloaded."""


class DeviceError(MskcadError):
    """The device that was asked for cannot run the model."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that calls it."""

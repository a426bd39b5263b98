"""What Slicer would only print, and a test must not miss: errors in slots and observers, and failed connects."""

import traceback

_recorded = []


def record(text):
    _recorded.append(text)


def record_exception(_kind, error, _traceback):
    """Fits `sys.excepthook`, through which VTK reports an exception in an observer."""
    record("".join(traceback.format_exception(error)))


def take():
    """The faults since the last call."""
    taken = _recorded[:]
    _recorded.clear()
    return taken

"""PySide6 objects behind PythonQt's manners, limited to the names that Slicer 5.12 has."""

import enum
import inspect
import sys
import types
from functools import cache

import shiboken6
from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

from host import api, faults

STAND_INS = {}
"""Host classes that take the place of Slicer's, CTK's or Qt's, by the real class's name."""

_COERCIONS = {"bool": bool, "int": int, "double": float, "QString": str}
_RENAMED = {"name": "objectName"}


def stand_in(cls):
    """Register a class under its name."""
    STAND_INS[cls.__name__] = cls
    return cls


class Enum(int):
    """An int, as in PythonQt, that remembers the PySide enum it stands for."""

    def __new__(cls, native):
        self = super().__new__(cls, native.value)
        self.native = native
        return self

    def __or__(self, other):
        return Enum(self.native | other.native)


def wrap(value):
    """What PythonQt would hand to Python for this PySide value."""
    if isinstance(value, enum.Enum):
        return Enum(value)
    if isinstance(value, list):
        return tuple(wrap(each) for each in value)
    known = next((cls.__name__ for cls in type(value).__mro__ if cls.__name__ in api.table()), None)
    if known is None or isinstance(value, Wrapper):
        return value
    wrapper = object.__new__(wrapper_class(known))
    object.__setattr__(wrapper, "_native", value)
    return wrapper


def unwrap(value):
    """The PySide object behind a wrapper. Tests use it to act as the user, past the name table."""
    if isinstance(value, Wrapper):
        if not shiboken6.isValid(value._native):
            raise ValueError(f"Trying to use a destroyed {value._qt_name} object")
        return value._native
    if isinstance(value, WrapperType):
        return _native_class(value._qt_name)
    return value.native if isinstance(value, Enum) else value


def _native_class(name):
    modules = (QtCore, QtGui, QtWidgets, QtUiTools)
    return STAND_INS.get(name) or next(getattr(module, name) for module in modules if hasattr(module, name))


def _callable(function):
    def call(*arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        return wrap(function(*(unwrap(argument) for argument in arguments)))

    return call


def _member(owner, class_name, name):
    name = "exec" if name == "exec_" else name
    if not api.has_member(class_name, name):
        raise AttributeError(f"{class_name} has no attribute named {name!r}")
    if not hasattr(owner, name):
        raise NotImplementedError(f"The test host lacks {class_name}.{name}")
    found = getattr(owner, name)
    if isinstance(found, enum.EnumType):
        return types.SimpleNamespace(**{key: Enum(value) for key, value in found.__members__.items()})
    return _callable(found) if callable(found) else wrap(found)


def _declared_arguments(slot):
    """How many signal arguments PythonQt passes: as many as a function declares, and all to any other callable."""
    if not inspect.isfunction(getattr(slot, "__func__", slot)):
        return None
    parameters = inspect.signature(slot).parameters.values()
    return None if any(each.kind is each.VAR_POSITIONAL for each in parameters) else len(parameters)


def _connect(wrapper, signature, slot):
    name = signature.partition("(")[0]
    if signature.replace(" ", "") not in api.signals(wrapper._qt_name, name):
        faults.record(f"{wrapper._qt_name} has no signal {signature}")
        return False

    def relay(*arguments):
        try:
            slot(*[wrap(each) for each in arguments[: api.argument_count(signature)]][: _declared_arguments(slot)])
        except Exception:
            faults.record_exception(*sys.exc_info())

    native = unwrap(wrapper)
    if native.metaObject().indexOfSignal(signature) >= 0:
        QtCore.QObject.connect(native, QtCore.SIGNAL(signature), relay)
    else:
        getattr(native, name).connect(relay)
    return True


class _Signal:
    def __init__(self, wrapper, signatures):
        self._wrapper = wrapper
        self._signature = signatures[0]

    def connect(self, slot):
        return _connect(self._wrapper, self._signature, slot)


class WrapperType(type):
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _member(_native_class(cls._qt_name), cls._qt_name, name)


class Wrapper(metaclass=WrapperType):
    def __init__(self, *arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt takes no keyword arguments")
        native = _native_class(self._qt_name)(*(unwrap(argument) for argument in arguments))
        object.__setattr__(self, "_native", native)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        native, class_name = unwrap(self), self._qt_name
        if api.property_type(class_name, name):
            return wrap(self._read(name))
        if signatures := api.signals(class_name, name):
            return _Signal(self, signatures)
        if name == "connect":
            return lambda signature, slot: _connect(self, signature, slot)
        if name == "className":
            return lambda: class_name
        if api.has_member(class_name, name):
            target = name[3:4].lower() + name[4:]
            if name.startswith("set") and api.property_type(class_name, target) in _COERCIONS:
                return _callable(lambda value: setattr(self, target, value))
        elif isinstance(native, QtCore.QObject):
            for child in native.children():
                if child.objectName() == name:
                    return wrap(child)
        return _member(native, class_name, name)

    def __setattr__(self, name, value):
        kind = api.property_type(self._qt_name, name)
        if kind is None and type(self) is not wrapper_class(self._qt_name):
            object.__setattr__(self, name, value)
            return
        if kind is None or kind.endswith("(read-only)"):
            raise AttributeError(f"{self._qt_name} has no writable property named {name!r}")
        native, value = unwrap(self), _COERCIONS.get(kind, unwrap)(value)
        if self._is_plain(name):
            setattr(native, name, value)
        elif not native.setProperty(_RENAMED.get(name, name), value):
            raise NotImplementedError(f"The test host cannot set {self._qt_name}.{name} to {value!r}")

    def _is_plain(self, name):
        """Whether a stand-in keeps this property as a Python attribute."""
        return not callable(getattr(self._native, name, callable))

    def _read(self, name):
        if self._is_plain(name):
            return getattr(self._native, name)
        name = _RENAMED.get(name, name)
        if self._native.metaObject().indexOfProperty(name) < 0:
            raise NotImplementedError(f"The test host lacks {self._qt_name}.{name}")
        return self._native.property(name)

    def __eq__(self, other):
        return isinstance(other, Wrapper) and self._native is other._native

    def __hash__(self):
        return id(self._native)


@cache
def wrapper_class(name):
    bases = tuple(wrapper_class(base) for base in api.table()[name]["bases"])
    return WrapperType(name, bases or (Wrapper,), {"_qt_name": name})


def namespace(name, *prefixes):
    """A module such as `qt`, with the tabled classes whose names start with one of `prefixes`."""
    module = types.ModuleType(name)
    vars(module).update({each: wrapper_class(each) for each in api.table() if each.startswith(prefixes)})
    return module

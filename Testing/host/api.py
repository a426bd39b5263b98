"""The names that Slicer 5.12 really has, for the classes that the extension uses.

To add a class, name it: `python Testing/host/api.py FULL_TABLE.json QSlider` rewrites `api.json` from the full table.
"""

import json
import sys
from functools import cache
from pathlib import Path

TABLE_FILE = Path(__file__).with_name("api.json")


@cache
def table():
    return json.loads(TABLE_FILE.read_text(encoding="utf-8"))


@cache
def lineage(class_name):
    """The class and its bases, nearest first."""
    bases = table()[class_name]["bases"]
    return (class_name, *(name for base in bases for name in lineage(base)))


def _inherited(class_name, key):
    return [table()[name][key] for name in lineage(class_name)]


def property_type(class_name, name):
    """The C++ type of a property, which ends in "(read-only)" if it is; None if there is no such property."""
    return next((found[name] for found in _inherited(class_name, "properties") if name in found), None)


def signals(class_name, name):
    """The signatures of a signal's overloads."""
    return [each for found in _inherited(class_name, "signals") for each in found if each.startswith(f"{name}(")]


def has_member(class_name, name):
    """Whether a method or enum of this name exists."""
    return any(name in found for found in _inherited(class_name, "members"))


def argument_count(signature):
    return 0 if signature.endswith("()") else signature.count(",") + 1


def _trim(full, wanted):
    classes, kept = full["qt"] | full["slicer_qt"], {}
    while wanted:
        name = wanted.pop()
        entry = classes[name]
        members = {*entry.get("other", ()), *(method.partition("(")[0] for method in entry.get("methods", ()))}
        for enum, values in entry.get("enums", {}).items():
            members |= {enum, *values}
        bases = [base for base in entry.get("bases", ()) if base in classes]
        kept[name] = {
            "bases": bases,
            "properties": entry.get("properties", {}),
            "signals": entry.get("signals", []),
            "members": sorted(members),
        }
        wanted |= set(bases) - set(kept)
    return kept


if __name__ == "__main__":
    trimmed = _trim(json.loads(Path(sys.argv[1]).read_bytes()), {*table(), *sys.argv[2:]})
    lines = (f"{json.dumps(name)}: {json.dumps(trimmed[name])}" for name in sorted(trimmed))
    TABLE_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")

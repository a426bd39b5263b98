"""A stand-in for desktop Slicer: real MRML, real editor logic and real Qt, behind PythonQt's manners."""

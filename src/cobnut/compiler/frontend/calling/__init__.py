"""Calls, operators, attributes and subscripts: run now on data, looked up in the library, or traced into."""

"""The `~` language.

`parser` reads the text into statements, and `survey` finds what each name is. `graph` translates
them, on demand and with shapes checked on example values, into the lines of a Python `script`.
`target` and `prediction` assemble functions from those lines for the compiler.
"""

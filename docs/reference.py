"""A MkDocs hook that appends each public name's signature and docstring to `api.md`."""

import inspect
import re
import textwrap
from functools import cached_property

import cobnut as cn

# Target's other methods are for samplers.
MEMBERS = {"Target": "value value_and_grad hessian constrain unconstrain explain from_callable"}


def on_page_markdown(markdown, page, **_):
    return with_reference(markdown) if page.file.src_uri == "api.md" else markdown


def with_reference(index):
    """The names come in the order of the page's tables, which link to them."""
    cells = "".join(re.findall(r"^\| (`.*?) \|", index, re.MULTILINE))
    index = re.sub(
        r"^\| `.*? \|", lambda cell: re.sub(r"`(\w+)`", r"[`\1`](#cn.\1)", cell[0]), index, flags=re.M
    )
    return "\n\n".join([index, *(entry(*each) for each in public(re.findall(r"`(\w+)`", cells)))])


def public(names):
    """Each name, its object and the level of its heading. Members follow, and classes that calls return."""
    seen = [getattr(cn, name) for name in names]

    def walk(name, value, level):
        yield name, value, level
        for member, inner in members(name, value):
            yield from walk(f"{name}.{member}", inner, 3)
        if inspect.isfunction(value):
            kind = value.__globals__.get(str(returns(value)))
            if inspect.isclass(kind) and kind.__module__.startswith("cobnut.") and kind not in seen:
                seen.append(kind)
                yield from walk(kind.__name__, kind, 2) if members(kind.__name__, kind) else ()

    for name in names:
        yield from walk(f"cn.{name}", getattr(cn, name), 2)


def members(name, value):
    if inspect.ismodule(value):
        return [(member, getattr(value, member)) for member in getattr(value, "__all__", dir(value))]
    if not inspect.isclass(value) or name.count(".") > 1:
        return []
    bases = [base for base in value.__mro__ if base.__module__.startswith("cobnut.")]
    # What a class inherits from another public one is listed there.
    own = [base for base in bases if base is value or base.__name__ not in cn.__all__]
    own = own if len(own) == len(bases) else [value]
    found = {member: getattr(value, member) for base in own for member in vars(base) if member[0] != "_"}
    if value.__name__ in MEMBERS:
        return [(member, found[member]) for member in MEMBERS[value.__name__].split()]
    return [
        (k, v) for k, v in found.items() if inspect.isfunction(v) or isinstance(v, property | cached_property)
    ]


def returns(function):
    annotation = inspect.get_annotations(function).get("return")
    return getattr(annotation, "__name__", annotation)


def entry(name, value, level):
    parts = [f'<a id="{name}"></a>', f"{'#' * level} `{name}`"]
    is_made_by_users = name in ("cn.Model", "cn.Table") or name.startswith("cn.dist.")
    if inspect.isfunction(value) or is_made_by_users:
        parts.append(f"```text\n{call(name.rpartition('.')[2], value)}\n```")
    return "\n\n".join([*parts, as_markdown(inspect.cleandoc(value.__doc__))])


def call(name, function):
    """The arguments and their defaults, with shared options spelt out. An editor shows their types."""
    given = []
    for each in inspect.signature(function).parameters.values():
        if options := re.search(r"Unpack\[(?:[\w.]+\.)?(\w+)\]", str(each.annotation)):
            keys = function.__globals__[options[1]].__annotations__
            given += [inspect.Parameter(key, each.KEYWORD_ONLY, default=...) for key in keys]
        elif each.name != "self":
            given.append(each.replace(annotation=each.empty))
    text = f"{name}{inspect.Signature(given)}".replace("Ellipsis", "...")
    return textwrap.fill(text, 90, subsequent_indent="    ")


def as_markdown(docstring):
    """With the items under "Args:" as a list."""
    docstring = re.sub(r"^    ([\w, *]+): ", r"- **\1**: ", docstring.replace("Args:\n", ""), flags=re.M)
    return re.sub(r"^ {8}(?=\S)", "  ", docstring, flags=re.M)

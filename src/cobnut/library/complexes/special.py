"""The functions of `scipy.special` that take complex numbers."""

from functools import partial

from cobnut.compiler.frontend.registry import ON_COMPLEX, overload
from cobnut.library.complexes import faddeeva
from cobnut.library.complexes.elementwise import mapped, ufunc_rule
from cobnut.library.scipy.special_primitives import apply

SPECIAL = faddeeva.functions(partial(apply, "voigt_profile"))
for _name, _function in SPECIAL.items():
    ON_COMPLEX[f"scipy.special.{_name}"] = ufunc_rule(_function)
overload("scipy.special.wofz")(lambda z, /: mapped(SPECIAL["wofz"], z))

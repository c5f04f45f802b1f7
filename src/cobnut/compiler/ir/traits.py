"""The columns of the table of operations that hold a yes or a no, each with the built-in rows that say yes.

A pass asks `op.has(traits.STEEP)`. A primitive that is defined elsewhere names its own traits.
"""

OF_BUILT_INS: dict[str, set["Trait"]] = {}


class Trait:
    def __init__(self, names: str) -> None:
        for name in names.split():
            OF_BUILT_INS.setdefault(name, set()).add(self)


# Algebra
COMMUTES = Trait("add mul and or xor eq ne maximum minimum")
AFFINE = Trait("add sub neg mul")  # on integers, if a factor is constant
SUMS = Trait("add sub neg")
REDUCES = Trait("add add_log add_log1p mul maximum minimum and or")  # lanes may each keep a total
PRODUCT = Trait("mul strict_mul scale div pow")  # a zero operand can hold the result still
EXTREME = Trait("maximum minimum")  # its slope of zero wins over anything
CHOOSES = Trait("select maximum minimum")  # gives one of its operands
KEEPS_INTEGERS = Trait("add sub mul neg abs maximum minimum")
PYTHON_OPERATOR = Trait("add sub mul div neg abs pow floordiv mod to_float to_int select")

# Jumps and bends
COMPARES = Trait("lt le eq ne")
ROUNDS = Trait("floor ceil trunc rint to_int floordiv")
REMAINDER = Trait("mod fmod")
BENDS = Trait("abs maximum minimum")  # continuous, with a kink
DECIDES = Trait(  # all of those, and what has a sign or a cut
    "lt le eq ne floor ceil trunc rint to_int floordiv mod fmod abs maximum minimum copysign atan2"
)
CUSPED = Trait("abs sqrt cbrt pow copysign hypot")  # not smooth where it is zero; what follows may mend that
EDGED = Trait("asin acos acosh atanh")  # has a pole or an infinite slope at one

# Infinities and NaN
# Finite, with an infinite slope. In sqrt(0 * x), as in the distance from a point to itself, that slope
# meets a factor of exactly zero, and the zero must win.
STEEP = Trait("sqrt cbrt pow asin acos acosh")
GATES = Trait("select maximum minimum scale logaddexp")  # can ignore an operand, whose slope may then be NaN
KEEPS_INFINITY = Trait("add sub neg mul scale select abs sqrt log log1p")
KEEPS_MAGNITUDE = Trait("mul neg abs sqrt")  # finite, or not zero, only if its operands are
OVERFLOWS = Trait("exp expm1 pow sinh cosh")
MAKES_NO_NAN = Trait("load neg abs exp minimum maximum select to_float")
DEFINED_EVERYWHERE = Trait(  # also when it is locked in one mode; see `passes/modes.py`
    "add sub mul div neg exp expm1 sin cos tanh expit softplus watched stop_gradient select to_float "
    "floor ceil mod floordiv abs maximum minimum load if loop strict_add strict_sub strict_mul"
)

# Last digits
EXACTLY_ROUNDED = Trait("add sub mul div neg abs sqrt pow")  # so a tie in its operands may stay one
FORGIVES = Trait("mul scale neg exp softplus expit")  # a change in an operand's last digit stays one
STABLE_FORM = Trait("softplus expit decay logaddexp log1p")  # may be more exact than what was written

# Speed
CHEAP_SLOPE = Trait("softplus expit logaddexp")  # next to free when computed beside the value
COMMON = Trait("exp log log1p")  # of the C functions, those worth running on both sides of a branch
CHOSEN_FIRST = Trait("neg log softplus")  # a choice between two of these is one of them, of a choice
FUSES = Trait("load loop if symbol")  # may move to where its array is read, as every primitive may
RUNS_IN_LANES = Trait("load store add_at loop if check size symbol")  # as every primitive does

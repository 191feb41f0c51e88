"""The base of the results that users see."""

from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass
from typing import Any, Generic, TypeVar, dataclass_transform

import numpy as np

T = TypeVar("T")


def frozen(value: T) -> T:
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    return value


class cached_property(Generic[T]):
    """`functools.cached_property` without the lock that it has in Python 3.11.

    That lock is shared by all instances, and a child that is forked while it is held would hang.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        self.function, self.__doc__ = function, function.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.function.__name__, self.function(instance))


def _keep(record: object, name: str, value: object) -> None:
    """Refuse a new value, but not the assignment of the same array that ends ``sol.x -= 1``."""
    if not (isinstance(value, np.ndarray) and vars(record).get(name) is value):
        raise FrozenInstanceError(f"cannot assign to field {name!r}")


@dataclass_transform(frozen_default=True, eq_default=False)
class Record:
    """A frozen dataclass whose arrays are read-only, also after pickling.

    Its `repr` lists the attributes named in `_shown`, or else the public fields.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)
        cls.__setattr__ = _keep  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        fields = getattr(self, "_shown", None) or getattr(self, "__dataclass_fields__", ())
        lines = [f"{type(self).__name__}("]
        with np.printoptions(threshold=24, linewidth=80):
            for name in fields:
                if not name.startswith("_"):
                    text = repr(getattr(self, name)).replace("\n", "\n" + " " * (len(name) + 5))
                    lines.append(f"    {name}={text},")
        return "\n".join([*lines, ")"])

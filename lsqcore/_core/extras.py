"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which lsqcore's '{extra}' extra brings: "
            f'run `pip install ".[{extra}]"` in a clone of lsqcore',
            name=error.name,
        ) from None

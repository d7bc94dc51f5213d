"""The user's own modules, which workers can't import: the script or notebook, and those beside it."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import ModuleType

import cloudpickle

_beside_the_script: dict[str, bool] = {"__main__": True, "gridnet": False, "gridnet_router": False}
_registry_lock = threading.RLock()


def is_users(module: object) -> bool:
    if not isinstance(module, str):
        return False
    _examine_new_modules(len(sys.modules), *sys.path[:1])
    package = module.partition(".")[0]
    return _beside_the_script.get(package) or package in cloudpickle.list_registry_pickle_by_value()


@contextmanager
def by_value(module: str) -> Iterator[None]:
    """cloudpickle's registry is global, so an entry that stayed would change the program's other pickles."""
    with _registry_lock:
        if module not in sys.modules or module in cloudpickle.list_registry_pickle_by_value():
            yield
            return
        namesake = ModuleType(module)  # only the name counts, and IPython's `__main__` may be no module
        cloudpickle.register_pickle_by_value(namesake)
        try:
            yield
        finally:
            cloudpickle.unregister_pickle_by_value(namesake)


@lru_cache(maxsize=1)
def _examine_new_modules(module_count: int, script_folder: str = "") -> None:
    """The arguments say when to look again."""
    folders = {Path(script_folder).resolve(), *([Path.cwd()] if "" in sys.path else [])}
    # A notebook's path starts with the standard library, and has the working folder further on.
    folders -= {Path(threading.__file__).resolve().parent}
    folders = {folder for folder in folders if folder.name not in ("site-packages", "dist-packages")}
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if "." in name or name in _beside_the_script or spec is None or spec.name != name:
            continue
        places = spec.submodule_search_locations or [spec.origin] * str(spec.origin).endswith(".py")
        _beside_the_script[name] = any(Path(place).parent.resolve() in folders for place in places)

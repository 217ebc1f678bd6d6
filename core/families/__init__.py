"""The types of outcome, one file each. Every file here is imported, which registers its family."""

import pkgutil
from importlib import import_module

for module in pkgutil.iter_modules(__path__):
    import_module(f".{module.name}", __name__)

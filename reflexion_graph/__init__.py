"""The Reflexion method as a LangGraph. `__init__.pyi` lists the public names."""

import lazy_loader

# Each name is imported at its first use, so that `reflexion --help` does not wait for LangGraph.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

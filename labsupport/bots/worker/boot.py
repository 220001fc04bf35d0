"""The script that starts a worker, in any environment, with or without labsupport installed."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    # Import our package by its location. Putting our site-packages on the path would lend the bot
    # our libraries.
    spec = importlib.util.spec_from_file_location("labsupport", here.parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["labsupport"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["labsupport"])
    # An empty module replaces labsupport.bots, whose imports only the parent process needs.
    sys.modules["labsupport.bots"] = ModuleType("labsupport.bots")
    sys.modules["labsupport.bots"].__path__ = [str(here.parent)]

    from labsupport.bots.worker.serve import Worker

    Worker().run()

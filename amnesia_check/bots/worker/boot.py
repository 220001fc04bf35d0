"""The script that starts a worker, in any environment, with or without amnesia_check installed."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    # Import our package by its location. Putting our site-packages on the path would lend the bot
    # our libraries.
    spec = importlib.util.spec_from_file_location("amnesia_check", here.parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules["amnesia_check"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["amnesia_check"])
    # An empty module replaces amnesia_check.bots, whose imports only the parent process needs.
    sys.modules["amnesia_check.bots"] = ModuleType("amnesia_check.bots")
    sys.modules["amnesia_check.bots"].__path__ = [str(here.parent)]

    from amnesia_check.bots.worker.serve import Worker

    Worker().run()

"""Python runs this in each process that a test starts, in a bot's own Python 3.9 too."""

import atexit
import gc
import os

# Collecting frees next to nothing while LangChain is imported, or when the process ends.
gc.set_threshold(50_000)
atexit.register(gc.freeze)

if "FORK_TEMPLATES" in os.environ:
    import forking_popen

    forking_popen.install()

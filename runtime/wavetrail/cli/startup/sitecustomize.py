"""Python imports this as it starts, because `wavetrail run` puts this folder on PYTHONPATH.

The program's child processes import it too, and they may be any Python, with or without Wavetrail.
"""

import os
import sys

sys.path.remove(os.path.dirname(__file__))
try:
    from wavetrail.adapters import launch
except ImportError:
    pass
else:
    launch.start()

# Hand over to the module that this one hides. Python expects the ImportError if there is none.
del sys.modules[__name__]
__import__(__name__)

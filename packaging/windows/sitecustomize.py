"""Set-up for every Python process of the Windows download."""

import ctypes
import os
import sys
from pathlib import Path

_PRIMARY_LANGUAGE, _CHINESE = 0x3FF, 0x04

# What pip installs, such as the training extra, goes outside this folder, and so outlives an upgrade.
_extras = Path(os.environ.get("LOCALAPPDATA", sys.prefix), "crabsight", f"python{sys.winver}")
os.environ["PIP_PREFIX"] = str(_extras)
sys.path.append(str(_extras / "Lib" / "site-packages"))

if ctypes.windll.kernel32.GetUserDefaultUILanguage() & _PRIMARY_LANGUAGE == _CHINESE:
    os.environ.setdefault("CRABSIGHT_LANGUAGE", "zh")

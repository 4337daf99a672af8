"""Hand in the one check."""

import shutil
from pathlib import Path

Path("diagnostics").mkdir(exist_ok=True)
shutil.copy(Path(__file__).with_name("hindcast.py"), "diagnostics")

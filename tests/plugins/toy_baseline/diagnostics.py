from pathlib import Path

Path("diagnostics").mkdir(exist_ok=True)
Path("diagnostics/check.py").write_text("print('checked')\n")

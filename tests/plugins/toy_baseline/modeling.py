from pathlib import Path

Path("submission").mkdir(exist_ok=True)
Path("submission/answer.txt").write_text("0.5\n")

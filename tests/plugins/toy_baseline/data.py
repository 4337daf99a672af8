from pathlib import Path

total = sum(map(int, Path("data/numbers.txt").read_text().split()))
Path("total.txt").write_text(f"{total}\n")
print(total)

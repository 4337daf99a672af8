"""Average each day's samples."""

import numpy as np
import pandas as pd

counts = pd.read_csv("data/counts.csv").query("density > 0")
logs = counts.assign(density=np.log(counts.density)).pivot_table("density", "day", "species")
np.exp(logs)[["prey", "predators"]].to_csv("populations.csv")
print(f"Wrote {len(logs)} days.")

"""What an agent is compared with: the ladder, the reference model, the baseline and the published scores."""

from pathlib import Path

REFERENCE = Path(__file__).with_name("reference")
"""The published model, as an ordinary submission. Its coefficients decide each twin's world."""
BASELINE = Path(__file__).with_name("baseline")
STARTER = Path(__file__).with_name("starter")
"""What `new-submission` writes."""

# The final scores in Zhang et al. 2026 (arXiv:2610.10513): one run of each system, on the official data.
_COLUMNS = ("composite", "statistics", "dynamics", "prediction")
_ROWS = {
    "Claude Fable 5.1 (Claude Code)": (0.5155, 0.7145, 0.6387, 0.2738),
    "Kimi K3 (Claude Code)": (0.4792, 0.6198, 0.5703, 0.3053),
    "GPT-5.6-Sol (Codex)": (0.4433, 0.5544, 0.5150, 0.3063),
    "GPT-6 Astra (Codex)": (0.4425, 0.5298, 0.6288, 0.2372),
    "Claude Opus 5 (Claude Code)": (0.4400, 0.5476, 0.5893, 0.2473),
    "GPT-5.5 (Codex)": (0.4027, 0.4118, 0.5953, 0.2515),
    "reference model": (0.3779, 0.7275, 0.3228, 0.1570),
    "Gemini 3.8 Flash (Antigravity)": (0.3694, 0.4061, 0.5033, 0.2414),
    "DeepSeek V4.1 Flash (Claude Code)": (0.3507, 0.4179, 0.5077, 0.1825),
    "DeepSeek V4 Pro (Claude Code)": (0.3449, 0.2846, 0.5305, 0.2510),
    "MiniMax-M3 (Claude Code)": (0.2216, 0.2311, 0.3264, 0.1359),
    "GLM-5.2 (Claude Code)": (0.1884, 0.2224, 0.2615, 0.1081),
    "Qwen3-Max (Claude Code)": (0.0540, 0.1183, 0.0616, 0.0000),
}
PUBLISHED_SCORES = {system: dict(zip(_COLUMNS, row, strict=True)) for system, row in _ROWS.items()}

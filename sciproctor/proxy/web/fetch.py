"""Where to find the script behind the native scaffold's `fetch` tool."""

from pathlib import Path

FETCH_SCRIPT = Path(__file__).with_name("fetch_script.py")
"""Standalone: `python - URL [OFFSET]` with this on its standard input, inside the sandbox."""

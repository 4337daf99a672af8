"""Self-contained HTML pages: the report of a run or a submission, and what the leaderboard shares."""

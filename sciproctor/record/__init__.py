"""What a run leaves behind: its folder, its event log and their readers."""

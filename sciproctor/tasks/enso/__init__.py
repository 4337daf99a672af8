"""SciExam for ENSO: its materials, datasets and data gate."""

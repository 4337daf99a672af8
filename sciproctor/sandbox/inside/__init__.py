"""The supervisor: the first process in every sandbox. It is sent in as source and needs only Python."""

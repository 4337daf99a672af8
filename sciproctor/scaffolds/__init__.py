"""How an agent system is driven."""

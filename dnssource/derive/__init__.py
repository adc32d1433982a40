"""Pure decisions: which names exist and which nodes they list. Told the time, and does no I/O."""

"""Which questions can stay with a local model, and what sending the others away would give."""

"""Planning: from detected parts to picks and refusals."""

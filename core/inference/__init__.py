"""How far a result can be trusted: verdicts, stability, permutations, overlap and effects."""

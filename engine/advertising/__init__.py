"""What other lengths of an ad would do to clicks and revenue (Section 5 of the paper)."""

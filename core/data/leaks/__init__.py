"""What would give held-out outcomes away: repeated subjects, copied rows and columns that follow the
outcome."""

"""The compiled loops that the linear solver and the trainer of networks share on the CPU."""

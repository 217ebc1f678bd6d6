"""What is shown of saved runs: words, tables, plots and the page. It reads their folders and nothing else."""

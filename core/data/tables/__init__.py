"""From files of any table format to a Dataset."""

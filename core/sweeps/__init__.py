"""Many runs into one folder, on one machine or on a cluster."""

"""streamflow.yml as typed settings."""

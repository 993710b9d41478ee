"""The real engine, store and managers on simulated locations, under a virtual clock."""

"""The automatic scheduler, for graph kernels and users' nests alike. `autoschedule.py` leads."""

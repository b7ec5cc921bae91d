"""The applications as a Warp user would write them. Warp compiles a whole module at once."""

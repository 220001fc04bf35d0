"""A package, so that its tests can share one Chromium and one JupyterLab."""

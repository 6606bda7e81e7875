"""From a user's files to packed pixels: every layout becomes one manifest, and nothing later knows the layout."""

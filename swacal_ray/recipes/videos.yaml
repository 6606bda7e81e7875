# Your own clips. Give data.path, or data.manifest.
extends: videos-r3d18

"""Reading and writing images and video, for `ti.tools` and for windows."""

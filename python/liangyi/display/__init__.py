"""What `ti.GUI` and `ti.ui` share: where frames go and where events come from. All is private."""

"""Small programs that show Liangyi at work."""

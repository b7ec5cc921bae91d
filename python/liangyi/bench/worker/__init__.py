"""The process that measures. It needs NumPy and one library, which need not be Liangyi."""

"""Automatic differentiation. See docs/autodiff.md."""

from liangyi.ad._clearing import clear_all_gradients
from liangyi.ad._custom import grad_for, grad_replaced, no_grad
from liangyi.ad._forward import FwdMode
from liangyi.ad._grad_check import gradcheck
from liangyi.ad._hessian import hvp
from liangyi.ad._jax import jax_function
from liangyi.ad._tape import Tape
from liangyi.ad._torch import torch_function

__all__ = [
    "FwdMode",
    "Tape",
    "clear_all_gradients",
    "grad_for",
    "grad_replaced",
    "gradcheck",
    "hvp",
    "jax_function",
    "no_grad",
    "torch_function",
]

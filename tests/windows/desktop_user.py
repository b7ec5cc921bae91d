"""Acts as the user of a window on an X server that has no window manager."""

import ctypes
import subprocess
import time

import numpy as np
from PIL import ImageGrab


def do(commands):
    subprocess.run(["xdotool", *commands.split()], check=True)


def focus(title):
    """Moves a window to the screen's corner and gives it the keyboard. Returns its number."""
    number = int(subprocess.check_output(["xdotool", "search", "--sync", "--name", title]))
    do(f"windowmove {number} 0 0 windowfocus --sync {number}")
    return number


def until(frame, is_done):
    """Shows frames until the server's answer has arrived, however busy the machine is."""
    deadline = time.monotonic() + 120
    frame()
    while not is_done():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
        frame()


def screenshot(width, height):
    """The screen's top left corner, as [x, y] with y upward."""
    return np.asarray(ImageGrab.grab((0, 0, width, height), xdisplay=""))[::-1].swapaxes(0, 1)


def click_close_button(number):
    """Sends what a window manager would."""
    x11 = ctypes.CDLL("libX11.so.6")
    x11.XOpenDisplay.restype = ctypes.c_void_p
    display = ctypes.c_void_p(x11.XOpenDisplay(None))
    protocols, delete = (
        x11.XInternAtom(display, n, 0) for n in (b"WM_PROTOCOLS", b"WM_DELETE_WINDOW")
    )
    client_message = (ctypes.c_long * 24)(33, 0, 1, 0, number, protocols, 32, delete)
    x11.XSendEvent(display, ctypes.c_ulong(number), 0, ctypes.c_long(0), client_message)
    x11.XCloseDisplay(display)

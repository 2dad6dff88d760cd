"""Carries a console as badly as a terminal program on a shared UART may: SOCKET [QUIRK...]"""

import os
import select
import socket
import sys
import termios
import time
from pathlib import Path

path, *quirks = sys.argv[1:]
with Path("/dev/tty").open():  # virsh console refuses to run without one
    print("Connected to domain 'a@1 b'\r\nEscape character is ^]\r", flush=True)
if "late" in quirks:
    time.sleep(0.2)
    termios.tcflush(0, termios.TCIFLUSH)


def show(data):
    step = 3 if "drip" in quirks else len(data)
    data = data.replace(b"\n", b"\r\r\n") if "crlf" in quirks else data
    for start in range(0, len(data), step):
        sys.stdout.buffer.write(data[start : start + step])
        sys.stdout.buffer.flush()


with socket.socket(socket.AF_UNIX) as guest:
    guest.connect(path)
    while True:
        if 0 in select.select([0, guest], [], [])[0]:
            typed = os.read(0, 1 << 16)
            if "echo" in quirks:
                show(typed)
            if "chatter" in quirks and typed.endswith(b"\n"):
                show(b"\x1b[1mroot@web:~# @1 ok 3\nGET /\xff" * 200)
            guest.sendall(typed)
        elif reply := guest.recv(1 << 16):
            show(reply)
        else:
            break

"""Loaded by every Python process that the tests start: stops any call to another host before it is made."""

import gc
import os
import sys

ALLOWED = {None, "", "127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost"}


def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
    else:
        return
    if host not in ALLOWED and host != os.uname().nodename:
        with open(os.environ["GUARD_LOG"], "a") as log:  # noqa: PTH123
            print(host, *sys.argv[:2], file=log)
        raise ConnectionRefusedError(f"the tests allow no call to {host}")


sys.addaudithook(guard)
gc.set_threshold(50_000)  # as `swacal` does, since the tests start hundreds of processes that import PyTorch or Ray

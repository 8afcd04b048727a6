"""sync_requests.py FILE: on a test-bed node, sends requests to the root that FILE names.

It prints of each answer whether it has the secret, its type, and how much larger it is.
"""

import socket
import struct
import sys
import time

CONTACT = struct.Struct("16s112sQII256s")  # as in runtime/recorder/clock_sync_socket.h
JOIN, PING = 0, 2


def read_root():
    while True:
        try:
            with open(sys.argv[1], "rb") as file:
                return CONTACT.unpack_from(file.read())
        except (OSError, struct.error):
            time.sleep(0.01)


secret, _, _, port, _, _ = read_root()
own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
own.bind(("10.77.0.2", 0))


def request(kind, secret=secret, address="10.77.0.2"):
    addresses = socket.inet_pton(socket.AF_INET6, f"::ffff:{address}")
    contact = CONTACT.pack(b"own", b"mock", 0, own.getsockname()[1], 1, addresses)
    return struct.pack("16sQqq16s", secret, kind, 0, 0, b"") + contact


wrong = bytes([secret[0] ^ 1]) + secret[1:]
bad = [request(JOIN, wrong), request(PING, wrong), request(PING, address="10.77.0.9")]
bad += [request(PING)[:-1], request(PING) + b"\0", request(99), b""]
# Answers keep the order of requests, so any to the bad ones would come first.
for datagram in *bad, request(PING), request(JOIN):
    own.sendto(datagram, ("10.77.0.1", port))
own.settimeout(30)
for _ in range(2):
    answer = own.recv(4096)
    print(answer[:16] == secret, answer[16], len(answer) - len(request(PING)))

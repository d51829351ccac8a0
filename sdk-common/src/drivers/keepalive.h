#pragma once

namespace escrow::sdk {

// Makes a TCP connection fail once its peer's host has been silent for 30 s, where the kernel would
// wait from 15 minutes to 2 hours. A slow statement is not cut short, since the host still answers.
// Leaves alone a socket that has a TCP_USER_TIMEOUT of its own, or is not TCP.
void EnableKeepalive(int socket);

}  // namespace escrow::sdk

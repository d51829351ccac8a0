// Opens the XA switch.
//
// Usage: manager INFO
#include <stdio.h>

#include "escrow/xa_switch.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int opened = escrow_xa_switch.xa_open_entry(argv[1], 0, TMNOFLAGS);
  puts(opened == XA_OK ? "opened the switch" : escrow_xa_last_error());
  return escrow_xa_switch.xa_close_entry(argv[1], 0, TMNOFLAGS);
}

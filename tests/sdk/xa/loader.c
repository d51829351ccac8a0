// Plays a manager that has declarations of its own, and loads a switch by name.
//
// Usage: xa-loader LIBRARY INFO
#include <dlfcn.h>
#include <string.h>

// NOLINTBEGIN(readability-identifier-naming): as much of a manager's xa.h as is needed here.
#define XIDDATASIZE 128
#define RMNAMESZ 32
#define XA_OK (0)
#define TMNOMIGRATE 2

typedef struct xid_t {
  long format, lengths[2];
  char data[XIDDATASIZE];
} XID;

struct xa_switch_t {
  char name[RMNAMESZ];
  long flags, version;
  int (*open)(const char*, int, long);
  int (*close)(const char*, int, long);
  int (*start)(XID*, int, long);
  int (*end)(XID*, int, long);
  int (*rollback)(XID*, int, long);
  int (*prepare)(XID*, int, long);
  int (*commit)(XID*, int, long);
};
// NOLINTEND(readability-identifier-naming)

#include "escrow/xa_switch.h"
#include "tests/sdk/xa/expect.h"

static void SendOnce(const char* path, const char* info) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  EXPECT(library != NULL);
  const struct xa_switch_t* xa = dlsym(library, "escrow_xa_switch");
  int (*send)(int, const struct escrow_xa_message*) = NULL;
  *(void**)&send = dlsym(library, "escrow_xa_send");
  EXPECT(xa != NULL && send != NULL);
  EXPECT(strcmp(xa->name, "Escrow") == 0 && xa->flags == TMNOMIGRATE && xa->version == 0);

  XID xid = {1, {1, 0}, "x"};
  const struct escrow_xa_message message = {.topic = "orders", .body = "loaded", .body_size = 6};
  EXPECT(xa->open(info, 0, 0) == XA_OK);
  EXPECT(xa->start(&xid, 0, 0) == XA_OK);
  EXPECT(send(0, &message) == XA_OK);
  EXPECT(xa->end(&xid, 0, (long)1 << 26) == XA_OK);  // TMSUCCESS
  EXPECT(xa->prepare(&xid, 0, 0) == XA_OK);
  EXPECT(xa->commit(&xid, 0, 0) == XA_OK);
  EXPECT(xa->close("", 0, 0) == XA_OK);
  EXPECT(dlclose(library) == 0);
}

int main(int argc, char** argv) {
  EXPECT(argc == 3);
  SendOnce(argv[1], argv[2]);
  SendOnce(argv[1], argv[2]);
  return 0;
}

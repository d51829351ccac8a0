// Plays an X/Open transaction manager and its application. switch_test.cc sets the broker up, and
// looks at what is left there.
//
// Usage: xa-driver SCENARIO INFO
#include <pthread.h>
#include <string.h>

#include "escrow/xa_switch.h"
#include "tests/sdk/xa/expect.h"

#define RMID 3
#define OTHER_RMID 4
#define BRANCHES 5
#define WAIT_MS 60000

// XA(start, &xid, RMID, TMNOFLAGS) calls xa_start.
#define XA(verb, ...) Logged(escrow_xa_switch.xa_##verb##_entry(__VA_ARGS__))

static char* info;

static int Logged(int code) {
  if (*escrow_xa_last_error()) fprintf(stderr, "%d: %s\n", code, escrow_xa_last_error());
  return code;
}

static int Says(const char* text) { return strstr(escrow_xa_last_error(), text) != NULL; }

// As long as can be, and with NULs.
static XID NumberedXid(int number) {
  XID xid = {.formatID = 0x1234567890L, .gtrid_length = MAXGTRIDSIZE, .bqual_length = MAXBQUALSIZE};
  xid.data[0] = '\xff';
  xid.data[XIDDATASIZE - 1] = (char)number;
  return xid;
}

static int SendText(int rmid, const char* text) {
  const struct escrow_xa_message message = {
      .topic = "orders", .body = text, .body_size = strlen(text)};
  return Logged(escrow_xa_send(rmid, &message));
}

// Moves the one message of "in" to "orders", in two phases.
static void Forward(void) {
  XID xid = NumberedXid(0);
  const struct escrow_xa_message* input = NULL;
  EXPECT(XA(start, &xid, RMID, TMNOFLAGS) == XA_OK);
  EXPECT(escrow_xa_receive(RMID, "in", WAIT_MS, &input) == XA_OK && input != NULL);
  EXPECT(input->attempt == 1);
  EXPECT(XA(end, &xid, RMID, TMFAIL) == XA_OK);
  EXPECT(XA(rollback, &xid, RMID, TMNOFLAGS) == XA_OK);

  EXPECT(XA(start, &xid, RMID, TMNOWAIT) == XA_OK);
  EXPECT(escrow_xa_receive(RMID, "in", WAIT_MS, &input) == XA_OK && input != NULL);
  EXPECT(input->attempt == 2);
  puts(input->id);
  struct escrow_xa_message output = *input;
  output.topic = "orders";
  EXPECT(escrow_xa_send(RMID, &output) == XA_OK);
  EXPECT(escrow_xa_receive(RMID, "in", 0, &input) == XA_OK && input == NULL);
  EXPECT(XA(end, &xid, RMID, TMSUSPEND) == XA_OK);
  EXPECT(XA(start, &xid, RMID, TMRESUME) == XA_OK);
  EXPECT(XA(end, &xid, RMID, TMSUCCESS) == XA_OK);
  EXPECT(XA(prepare, &xid, RMID, TMNOFLAGS) == XA_OK);
  EXPECT(XA(commit, &xid, RMID, TMNOFLAGS) == XA_OK);
}

// Prepares branches, and exits without a word.
static void Prepare(void) {
  for (int number = 0; number < BRANCHES; ++number) {
    XID xid = NumberedXid(number);
    const char body[] = {(char)('0' + number), '\0'};
    EXPECT(XA(start, &xid, RMID, TMNOFLAGS) == XA_OK);
    EXPECT(SendText(RMID, body) == XA_OK);
    EXPECT(XA(end, &xid, RMID, TMSUCCESS) == XA_OK);
    EXPECT(XA(prepare, &xid, RMID, TMNOFLAGS) == XA_OK);
  }
  _Exit(0);
}

// Commits the even branches and rolls the odd ones back. An operator has rolled back the last.
static void Settle(XID* xid) {
  const int number = (unsigned char)xid->data[XIDDATASIZE - 1];
  const XID expected = NumberedXid(number);
  EXPECT(memcmp(xid, &expected, sizeof expected) == 0);
  if (number == BRANCHES - 1) {
    EXPECT(XA(commit, xid, RMID, TMNOFLAGS) == XA_HEURRB);
    EXPECT(XA(forget, xid, RMID, TMNOFLAGS) == XA_OK);
  } else if (number % 2 == 0) {
    EXPECT(XA(commit, xid, RMID, TMNOFLAGS) == XA_OK);
  } else {
    EXPECT(XA(rollback, xid, RMID, TMNOFLAGS) == XA_OK);
  }
}

static void Recover(void) {
  XID xids[2];
  EXPECT(XA(recover, xids, 2, RMID, TMNOFLAGS) == XAER_INVAL && Says("TMSTARTRSCAN"));
  EXPECT(XA(recover, xids, 2, RMID, TMSTARTRSCAN | TMENDRSCAN) == 2);
  EXPECT(XA(recover, xids, 2, RMID, TMNOFLAGS) == XAER_INVAL);
  EXPECT(XA(recover, xids, 1, RMID, TMSTARTRSCAN) == 1);
  // A new scan begins at the first again.
  EXPECT(XA(recover, NULL, 0, RMID, TMSTARTRSCAN) == 0);
  for (int left = BRANCHES; left > 0; left -= 2) {
    const int count = XA(recover, xids, 2, RMID, TMNOFLAGS);
    EXPECT(count == (left < 2 ? left : 2));
    for (int index = 0; index < count; ++index) Settle(&xids[index]);
  }
  EXPECT(XA(recover, xids, 2, RMID, TMENDRSCAN) == 0);
  EXPECT(XA(recover, xids, 2, RMID, TMSTARTRSCAN | TMENDRSCAN) == 0);
}

// It leaves the closing to its thread's end.
static void* JoinFromThread(void* xid) {
  EXPECT(*escrow_xa_last_error() == '\0');
  EXPECT(XA(start, xid, RMID, TMJOIN) == XAER_PROTO && Says("xa_open"));
  EXPECT(XA(open, info, RMID, TMNOFLAGS) == XA_OK);
  EXPECT(SendText(RMID, "nowhere") == XAER_PROTO);
  EXPECT(XA(start, xid, RMID, TMJOIN) == XA_OK);
  EXPECT(SendText(RMID, "joined") == XA_OK);
  EXPECT(XA(end, xid, RMID, TMSUCCESS) == XA_OK);
  return NULL;
}

static void Threads(void) {
  XID xid = NumberedXid(0);
  XID other = NumberedXid(1);
  pthread_t thread;
  EXPECT(XA(open, info, OTHER_RMID, TMNOFLAGS) == XA_OK);
  EXPECT(XA(start, &xid, RMID, TMNOFLAGS) == XA_OK);
  EXPECT(XA(start, &other, OTHER_RMID, TMNOFLAGS) == XA_OK);
  EXPECT(SendText(RMID, "first") == XA_OK);
  EXPECT(SendText(OTHER_RMID, "never") == XA_OK);
  EXPECT(XA(start, &other, RMID, TMJOIN) == XAER_PROTO);
  EXPECT(pthread_create(&thread, NULL, JoinFromThread, &xid) == 0);
  EXPECT(pthread_join(thread, NULL) == 0);
  EXPECT(Says("end or suspend"));
  EXPECT(XA(end, &xid, RMID, TMSUCCESS) == XA_OK);
  EXPECT(XA(commit, &xid, RMID, TMONEPHASE) == XA_OK);
}

static void BadCalls(void) {
  XID xid = NumberedXid(0);
  XID bad[] = {{.formatID = -1, .gtrid_length = 1},
               {.gtrid_length = 0},
               {.gtrid_length = MAXGTRIDSIZE + 1},
               {.gtrid_length = 1, .bqual_length = -1},
               {.gtrid_length = 1, .bqual_length = MAXBQUALSIZE + 1}};
  for (size_t index = 0; index < sizeof bad / sizeof *bad; ++index) {
    EXPECT(XA(start, &bad[index], RMID, TMNOFLAGS) == XAER_INVAL && Says("XID"));
  }
  EXPECT(XA(commit, NULL, RMID, TMNOFLAGS) == XAER_INVAL);
  EXPECT(XA(start, &xid, RMID, TMASYNC) == XAER_ASYNC);
  EXPECT(XA(start, &xid, RMID, TMJOIN | TMRESUME) == XAER_INVAL);
  EXPECT(XA(start, &xid, RMID, 1L << 40) == XAER_INVAL);
  EXPECT(XA(prepare, &xid, RMID, TMONEPHASE) == XAER_INVAL);
  EXPECT(XA(prepare, &xid, RMID, TMNOFLAGS) == XAER_NOTA);
  EXPECT(XA(recover, NULL, 1, RMID, TMSTARTRSCAN) == XAER_INVAL);
  EXPECT(XA(recover, bad, -1, RMID, TMSTARTRSCAN) == XAER_INVAL);
  EXPECT(XA(complete, NULL, NULL, RMID, TMNOFLAGS) == XAER_PROTO);

  EXPECT(XA(start, &xid, RMID, TMNOFLAGS) == XA_OK && *escrow_xa_last_error() == '\0');
  EXPECT(XA(open, info, RMID, TMNOFLAGS) == XA_OK);
  EXPECT(XA(close, info, RMID, TMNOFLAGS) == XAER_PROTO);
  EXPECT(XA(end, &xid, RMID, TMSUSPEND | TMMIGRATE) == XAER_INVAL);
  EXPECT(XA(end, &xid, RMID, TMSUCCESS) == XA_OK);
  EXPECT(XA(prepare, &xid, RMID, TMNOFLAGS) == XA_RDONLY);
}

static void BadMessages(void) {
  XID xid = NumberedXid(0);
  const char* const no_key = NULL;
  const struct escrow_xa_property twice[] = {{"a", "1"}, {"a", "2"}};
  const struct escrow_xa_message bad[] = {
      {.topic = NULL},
      {.topic = "no spaces"},
      {.topic = "orders", .body_size = 1},
      {.topic = "orders", .body = "", .body_size = (size_t)-1},
      {.topic = "orders", .tag = "\xff"},
      {.topic = "orders", .keys = &no_key, .key_count = 1},
      {.topic = "orders", .properties = twice, .property_count = 2}};
  const struct escrow_xa_message* input = bad;
  EXPECT(escrow_xa_receive(RMID, "in", 0, &input) == XAER_PROTO && input == NULL);
  EXPECT(XA(start, &xid, RMID, TMNOFLAGS) == XA_OK);
  for (size_t index = 0; index < sizeof bad / sizeof *bad; ++index) {
    EXPECT(Logged(escrow_xa_send(RMID, &bad[index])) == XAER_INVAL);
  }
  EXPECT(escrow_xa_send(RMID, NULL) == XAER_INVAL);
  EXPECT(escrow_xa_receive(RMID, NULL, 0, &input) == XAER_INVAL);
  EXPECT(escrow_xa_receive(RMID, "in", -1, &input) == XAER_INVAL && Says("wait"));
  EXPECT(escrow_xa_receive(RMID, "in", 0, NULL) == XAER_INVAL);
  EXPECT(SendText(RMID, "good") == XA_OK);
  EXPECT(XA(end, &xid, RMID, TMSUCCESS) == XA_OK);
  EXPECT(XA(commit, &xid, RMID, TMONEPHASE) == XA_OK);
}

// The info string sets a short time-out.
static void TimeOut(void) {
  XID xid = NumberedXid(0);
  int code = XA(start, &xid, RMID, TMNOFLAGS);
  while (code == XA_OK) code = SendText(RMID, "late");
  EXPECT(code == XA_RBROLLBACK);
  EXPECT(XA(end, &xid, RMID, TMSUCCESS) == XA_RBTIMEOUT);
}

static void CloseAtExit(void) {
  if (XA(close, info, RMID, TMNOFLAGS) != XA_OK) _Exit(1);
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {{"forward", Forward}, {"prepare", Prepare},    {"recover", Recover},
                   {"threads", Threads}, {"bad-calls", BadCalls}, {"bad-messages", BadMessages},
                   {"time-out", TimeOut}};
  EXPECT(argc == 3);
  info = argv[2];
  EXPECT(XA(open, info, RMID, TMNOFLAGS) == XA_OK);
  EXPECT(atexit(CloseAtExit) == 0);
  for (size_t index = 0; index < sizeof scenarios / sizeof *scenarios; ++index) {
    if (strcmp(argv[1], scenarios[index].name) != 0) continue;
    scenarios[index].run();
    EXPECT(XA(close, info, RMID, TMNOFLAGS) == XA_OK);
    EXPECT(SendText(RMID, "closed") == XAER_PROTO);
    return 0;
  }
  return 2;
}

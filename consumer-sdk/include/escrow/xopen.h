// The types and numbers of X/Open's XA interface, for programs that have no xa.h. Whatever a
// transaction manager's own xa.h or tx.h has already declared is left out. C99 or C++.
#pragma once

// NOLINTBEGIN(readability-identifier-naming): the names are the standard's.

#ifndef XIDDATASIZE
#define XIDDATASIZE 128
#define MAXGTRIDSIZE 64
#define MAXBQUALSIZE 64

struct xid_t {
  long formatID;
  long gtrid_length;
  long bqual_length;
  // The global id, and the qualifier right behind it.
  char data[XIDDATASIZE];
};
typedef struct xid_t XID;
#endif

#ifndef RMNAMESZ
#define RMNAMESZ 32
#define MAXINFOSIZE 256

struct xa_switch_t {
  char name[RMNAMESZ];
  long flags;
  long version;
  int (*xa_open_entry)(char* info, int rmid, long flags);
  int (*xa_close_entry)(char* info, int rmid, long flags);
  int (*xa_start_entry)(XID* xid, int rmid, long flags);
  int (*xa_end_entry)(XID* xid, int rmid, long flags);
  int (*xa_rollback_entry)(XID* xid, int rmid, long flags);
  int (*xa_prepare_entry)(XID* xid, int rmid, long flags);
  int (*xa_commit_entry)(XID* xid, int rmid, long flags);
  int (*xa_recover_entry)(XID* xids, long count, int rmid, long flags);
  int (*xa_forget_entry)(XID* xid, int rmid, long flags);
  int (*xa_complete_entry)(int* handle, int* result, int rmid, long flags);
};

// What a switch says of itself.
#define TMNOFLAGS 0x00000000L
#define TMREGISTER 0x00000001L
#define TMNOMIGRATE 0x00000002L
#define TMUSEASYNC 0x00000004L

// The flags of calls.
#define TMMIGRATE 0x00100000L
#define TMJOIN 0x00200000L
#define TMMULTIPLE 0x00400000L
#define TMENDRSCAN 0x00800000L
#define TMSTARTRSCAN 0x01000000L
#define TMSUSPEND 0x02000000L
#define TMSUCCESS 0x04000000L
#define TMRESUME 0x08000000L
#define TMNOWAIT 0x10000000L
#define TMFAIL 0x20000000L
#define TMONEPHASE 0x40000000L
#define TMASYNC 0x80000000L

// Their results.
#define XA_OK 0
#define XA_RDONLY 3
#define XA_RETRY 4
#define XA_HEURMIX 5
#define XA_HEURRB 6
#define XA_HEURCOM 7
#define XA_HEURHAZ 8
#define XA_NOMIGRATE 9

#define XA_RBBASE 100
#define XA_RBROLLBACK 100
#define XA_RBCOMMFAIL 101
#define XA_RBDEADLOCK 102
#define XA_RBINTEGRITY 103
#define XA_RBOTHER 104
#define XA_RBPROTO 105
#define XA_RBTIMEOUT 106
#define XA_RBTRANSIENT 107
#define XA_RBEND 107

#define XAER_ASYNC (-2)
#define XAER_RMERR (-3)
#define XAER_NOTA (-4)
#define XAER_INVAL (-5)
#define XAER_PROTO (-6)
#define XAER_RMFAIL (-7)
#define XAER_DUPID (-8)
#define XAER_OUTSIDE (-9)
#endif

// NOLINTEND(readability-identifier-naming)

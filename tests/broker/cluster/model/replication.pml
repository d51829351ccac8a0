/*
 * The epoch and in-sync protocol of broker/cluster, without clocks: whatever a time-out may bring
 * about can happen at any moment. Each d_step is one step of a node, or of etcd.
 *
 * Defining NO_<RULE> takes a rule out, and an assertion then has to fail. check.sh runs it.
 */

/* NODES, EPOCHS (at most 4), RESTARTS and MIN_IN_SYNC bound the search. */
#define NOBODY NODES
#define ONLY(n) (1 << (n))
#define EVERYONE (ONLY(NODES) - 1)
#define HAS(set, n) (((set) & ONLY(n)) != 0)
#define SIZE(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1))

/*
 * An epoch has two batches: its first, and one of clients' work. Each is a bit, in rising order, and
 * a log is a set of them. So comparing logs as numbers compares them by epoch and then by end.
 */
#define FIRST_BATCH(e) (1 << (2 * (e) - 2))
#define WORK(e) (2 << (2 * (e) - 2))
#define SMEAR(x) ((x) | (x) >> 1 | (x) >> 2 | (x) >> 3)
#define UP_TO_LAST(log) (SMEAR(log) | SMEAR(log) >> 4)
#define LAST(log) (UP_TO_LAST(log) - (UP_TO_LAST(log) >> 1))
#define LOWEST(batches) ((batches) & -(batches))
#define BEGINS(start, log) (((log) & UP_TO_LAST(start)) == (start))

/* etcd. A proposal of an in-sync set may be taken at any later time, or never. */
byte epoch;
byte in_sync = EVERYONE;
byte proposal;
bool leader_is_up_to_date;

/* Each node. `cut_off` is its log before the last rewind, which an older disk may bring back. */
byte log[NODES];
byte cut_off[NODES];
byte promised[NODES];
bool trusted[NODES] = true;
byte follows[NODES] = NOBODY;

/* A node's term as leader. */
typedef Term {
  byte number;
  bool has_begun;
  byte compared;
  byte counted;
  byte committed;
  byte acked[NODES]
}
Term term[NODES];

/* The longest log that any leader has revealed to a client. */
byte confirmed;
byte restarts;
/* The nodes that have lost some of their disk, and have not caught up since. */
byte bereft;

hidden byte i, position, wanted;
hidden byte holds;

inline WriteRoster() {
  leader_is_up_to_date = false;
#ifndef NO_COMPARE_AND_SWAP
  proposal = 0;
#endif
}

inline EndTerm(n) {
  term[n].number = 0;
  term[n].has_begun = false;
  term[n].compared = 0;
  term[n].counted = 0;
  term[n].committed = 0;
  for (i : 0 .. NODES - 1) {
    term[n].acked[i] = 0;
    follows[i] = (follows[i] == n -> NOBODY : follows[i])
  }
}

/* Electing::Plan. Nodes are alike, so the first epoch may as well go to node 0. */
#ifdef NO_IN_SYNC_TO_LEAD
#define MAY_BID(n) (epoch < EPOCHS && (epoch > 0 || n == 0))
#else
#define MAY_BID(n) (epoch < EPOCHS && (epoch > 0 || n == 0) && HAS(in_sync, n))
#endif
inline Bid(n) {
  EndTerm(n);
  WriteRoster();
  epoch++;
  leader_is_up_to_date = true;
  promised[n] = epoch;
  follows[n] = NOBODY;
  term[n].number = epoch;
  term[n].counted = in_sync;
  term[n].compared = (trusted[n] -> EVERYONE : ONLY(n))
}

/* Node::OnGreeting, and Leader::Compare on the answer. */
#ifdef NO_PROMISES
#define MAY_GREET(l, f) (term[l].number > 0 && follows[f] != l)
#else
#define MAY_GREET(l, f) (term[l].number > 0 && follows[f] != l && term[l].number >= promised[f])
#endif
inline Greet(l, f) {
  EndTerm(f);
  promised[f] = term[l].number;
  follows[f] = l;
  term[l].acked[f] = 0;
  if
  :: trusted[l] || !HAS(term[l].counted, f)
  :: else ->
    if
    :: log[f] > log[l] -> EndTerm(l)
    :: else -> term[l].compared = (trusted[f] -> EVERYONE : term[l].compared | ONLY(f))
    fi
  fi
}

/* Leader::BeginEpoch. */
#ifdef NO_COMPARISON
#define HAS_COMPARED(l) true
#else
#define HAS_COMPARED(l) ((term[l].counted & ~term[l].compared) == 0)
#endif
inline Begin(l) {
  trusted[l] = true;
  term[l].has_begun = true;
  term[l].compared = 0;
#ifndef NO_FIRST_BATCH
  log[l] = log[l] | FIRST_BATCH(term[l].number)
#endif
}

/* Feed::Order and Feed::Ship, with the follower's ack. */
#ifdef NO_REWIND
#define DIVERGES(l, f) false
#else
#define DIVERGES(l, f) ((LAST(log[f]) & ~log[l]) != 0)
#endif
inline Feed(l, f) {
  if
  :: DIVERGES(l, f) ->
    cut_off[f] = (restarts < RESTARTS -> log[f] : 0);
    do
    :: DIVERGES(l, f) -> log[f] = log[f] - LAST(log[f])
    :: else -> break
    od
  :: else -> log[f] = log[f] | LOWEST(log[l] & ~UP_TO_LAST(log[f]))
  fi;
  term[l].acked[f] = log[f];
#ifdef NO_CATCHING_UP_FOR_TRUST
  trusted[f] = true;
#endif
  if
  :: term[l].committed > 0 && log[f] >= term[l].committed ->
    trusted[f] = true;
    bereft = bereft & ~ONLY(f)
  :: else
  fi
}

/* Leader::AdvanceCommit. What was confirmed must never be contradicted. */
#ifdef NO_FIRST_BATCH
#define IS_OF_TERM(l, log) true
#else
#define IS_OF_TERM(l, log) ((log) >= FIRST_BATCH(term[l].number))
#endif
inline Commit(l) {
  position = log[l];
  for (i : 0 .. NODES - 1) {
    if
    :: i != l && HAS(term[l].counted, i) && term[l].acked[i] < position -> position = term[l].acked[i]
    :: else
    fi
  }
  if
  :: position > term[l].committed && IS_OF_TERM(l, position) ->
    assert(BEGINS(confirmed, position) || BEGINS(position, confirmed));
    term[l].committed = position;
    bereft = bereft & ~ONLY(l);
    confirmed = (position > confirmed -> position : confirmed)
  :: else
  fi
}

/* A read, once every counted node has echoed its round, must see all that was confirmed. */
inline Read(l) {
  holds = true;
#ifndef NO_ROUNDS
  for (i : 0 .. NODES - 1) {
    holds = holds && (i == l || !HAS(term[l].counted, i) || follows[i] == l)
  }
#endif
  assert(!holds || BEGINS(confirmed, log[l]))
}

/* Leader::Propose: it drops an in-sync node, or adds one that has caught up. */
#ifdef NO_CATCHING_UP_TO_JOIN
#define MAY_JOIN(l, f) true
#else
#define MAY_JOIN(l, f) (term[l].acked[f] >= term[l].committed && IS_OF_TERM(l, term[l].acked[f]))
#endif
#define MAY_PROPOSE(l, f) \
  (term[l].has_begun && term[l].number == epoch && leader_is_up_to_date && \
   (HAS(in_sync, f) -> SIZE(in_sync) > MIN_IN_SYNC : MAY_JOIN(l, f)))
inline Propose(l, f) {
  proposal = in_sync ^ ONLY(f);
#ifndef NO_COUNTING_BEFORE_PROPOSING
  term[l].counted = term[l].counted | proposal;
#endif
#ifdef NO_DROPPING_THROUGH_ETCD
  term[l].counted = proposal;
#endif
}

/*
 * A restart, with `disk` as its log, and Electing::Enrol. The leader keeps the acks that it has. All
 * that is assumed is that some in-sync node keeps its disk.
 */
inline Restart(n, disk) {
  wanted = disk;
  if
  :: wanted == log[n] || (in_sync & ~bereft & ~ONLY(n)) != 0 ->
    bereft = (wanted == log[n] -> bereft : bereft | ONLY(n));
    restarts++;
    EndTerm(n);
    WriteRoster();
    log[n] = wanted;
    follows[n] = NOBODY;
    for (i : 0 .. NODES - 1) {
      cut_off[i] = (restarts < RESTARTS -> cut_off[i] : 0)
    }
#ifndef NO_DISTRUST_AFTER_RESTART
    trusted[n] = false;
#endif
#ifdef NO_EPOCH_FROM_ETCD
    promised[n] = 0
#else
    promised[n] = epoch
#endif
  :: else
  fi
}

active [NODES] proctype Node() {
  byte n = _pid;
  do
  :: d_step { MAY_BID(n) -> Bid(n) }
  :: d_step { term[n].number > 0 && !term[n].has_begun && HAS_COMPARED(n) -> Begin(n) }
  :: d_step { term[n].has_begun -> Commit(n) }
  :: d_step { term[n].committed > 0 -> Read(n) }
#ifdef NO_FIRST_BATCH
  :: d_step { term[n].has_begun -> log[n] = log[n] | WORK(term[n].number) }
#else
  :: d_step { term[n].committed > 0 -> log[n] = log[n] | WORK(term[n].number) }
#endif
  :: d_step {  /* Leader::OnSight */
       term[n].number > 0 && term[n].number == epoch && !leader_is_up_to_date ->
       term[n].counted = in_sync;
       leader_is_up_to_date = true
     }
  :: d_step { restarts < RESTARTS -> Restart(n, log[n]) }
  :: d_step { restarts < RESTARTS -> Restart(n, log[n] - LAST(log[n])) }
  :: d_step { restarts < RESTARTS -> Restart(n, cut_off[n]) }
  :: d_step { restarts < RESTARTS -> Restart(n, 0) }
  od
}

/* One for each direction between two nodes. */
active [NODES * (NODES - 1)] proctype Link() {
  byte l = _pid % NODES;
  byte f = (l + _pid / NODES) % NODES;
  do
  :: d_step { MAY_GREET(l, f) -> Greet(l, f) }
  :: d_step { term[l].has_begun && follows[f] == l -> Feed(l, f) }
  :: d_step { MAY_PROPOSE(l, f) -> Propose(l, f) }
  od
}

active proctype Etcd() {
  do
  :: d_step { proposal != 0 -> in_sync = proposal; proposal = 0; WriteRoster() }
  od
}

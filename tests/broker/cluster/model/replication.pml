/*
 * The epoch and in-sync protocol of broker/cluster, without clocks: whatever a time-out may bring
 * about can happen at any moment. So there is no lease either, and a node may bid whenever it likes.
 * Each d_step is one step of a node, or of etcd.
 *
 * Defining NO_<RULE> takes a rule out, and an assertion then has to fail. check.sh runs it.
 */

/*
 * NODES, EPOCHS (at most 4), RESTARTS and MIN_IN_SYNC bound the search. With ETCD_FAILS, etcd is
 * lost or restored once, and the nodes keep their disks.
 */
#define NOBODY NODES
#define ONLY(n) (1 << (n))
#define EVERYONE (ONLY(NODES) - 1)
#define HAS(set, n) (((set) & ONLY(n)) != 0)
#define SIZE(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1))
#define IS_MAJORITY(some, set) (2 * SIZE((some) & (set)) > SIZE(set))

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
/* The nodes whose file CLUSTER says that they have caught up since their log was last empty. */
byte intact = EVERYONE;

/* A node's term as leader. While `is_syncing`, its last batch can be shipped, and is not on its disk. */
typedef Term {
  byte number;
  bool has_begun;
  bool is_syncing;
  byte compared;
  byte compared_intact;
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
/* Those of them that were given an older copy of it, which passes for intact. */
byte rolled_back;

/*
 * All that is assumed of disks: some in-sync node keeps its own, and those that are rolled back are
 * at no moment a majority of the in-sync set.
 */
#define ANOTHER_KEEPS_ITS_DISK(n) ((in_sync & ~bereft & ~ONLY(n)) != 0)
#ifdef NO_LIMIT_ON_OLDER_DISKS
#define ARE_FEW(older, set) true
#else
#define ARE_FEW(older, set) (!IS_MAJORITY(older, set))
#endif

hidden byte i, position, wanted;
hidden byte holds;

/*
 * With one snapshot of etcd, lineages come down to who knows a write that it lacks, and who knows
 * one that was made after it was restored. A lost roster, or a roll call, is an empty in-sync set.
 */
#ifdef ETCD_FAILS
mtype = { BEFORE, SAVED, RESTORED, RECOVERED };
mtype stage = BEFORE;
byte saved_epoch;
byte saved_in_sync;
bool is_changed;
/* Whether the leader had read the roster that the snapshot has, which then is no news to it. */
bool was_up_to_date;
byte knows_lost;
byte knows_restored;
/* Whether a log was written under a roster of each kind. */
bool wrote_lost;
bool wrote_restored;
byte halted;

inline Learn(n) {
  knows_lost = knows_lost | (stage == SAVED && is_changed -> ONLY(n) : 0);
  knows_restored = knows_restored | (stage == RESTORED && is_changed -> ONLY(n) : 0)
}
/* Identity::WriteUnder, on the leader itself or on a follower that it sends its digest. */
inline WriteUnder(by, at) {
  knows_lost = knows_lost | (HAS(knows_lost, by) -> ONLY(at) : 0);
  knows_restored = knows_restored | (HAS(knows_restored, by) -> ONLY(at) : 0);
  wrote_lost = wrote_lost || HAS(knows_lost, by);
  wrote_restored = wrote_restored || HAS(knows_restored, by)
}

/* Membership::HasGoneBack. */
#ifdef NO_LINEAGE_IN_ETCD
#define BELIEVES(n) (in_sync != 0 && promised[n] <= epoch)
#else
#define BELIEVES(n) (in_sync != 0 && promised[n] <= epoch && !(stage == RESTORED && HAS(knows_lost, n)))
#endif
/* MayFollow. */
#ifdef NO_LINEAGE_IN_GREETINGS
#define AGREE(l, f) true
#else
#define AGREE(l, f) (!HAS(knows_lost, l) && !HAS(knows_lost, f) || \
                     !HAS(knows_restored, l) && !HAS(knows_restored, f) || \
                     HAS(knows_restored, l) && HAS(knows_restored, f))
#endif
#define MAY_FOLLOW(l, f) (!HAS(halted, f) && AGREE(l, f))
/* FollowerReplicator::knows_roster. */
#ifdef NO_DIGESTS
#define ALL_KNOW_ROSTER(l) true
#else
#define ALL_KNOW(l, knowing) (!HAS(knowing, l) || (term[l].counted & ~(knowing)) == 0)
#define ALL_KNOW_ROSTER(l) (ALL_KNOW(l, knows_lost) && ALL_KNOW(l, knows_restored))
#endif
#define MAY_LOSE_DISKS false
#else
inline Learn(n) { skip }
inline WriteUnder(by, at) { skip }
#define BELIEVES(n) true
#define MAY_FOLLOW(l, f) true
#define ALL_KNOW_ROSTER(l) true
#define MAY_LOSE_DISKS true
#endif

inline WriteRoster() {
#ifdef ETCD_FAILS
  was_up_to_date = (stage == SAVED && !is_changed -> leader_is_up_to_date : was_up_to_date);
  is_changed = stage == SAVED || stage == RESTORED;
#endif
  leader_is_up_to_date = false;
#ifndef NO_COMPARE_AND_SWAP
  proposal = 0;
#endif
}

inline CatchUp(n) {
  bereft = bereft & ~ONLY(n);
  rolled_back = rolled_back & ~ONLY(n)
}

inline Trust(n) {
  trusted[n] = true;
  intact = intact | ONLY(n)
}

inline EndTerm(n) {
  term[n].number = 0;
  term[n].has_begun = false;
  term[n].is_syncing = false;
  term[n].compared = 0;
  term[n].compared_intact = 0;
  term[n].counted = 0;
  term[n].committed = 0;
  for (i : 0 .. NODES - 1) {
    term[n].acked[i] = 0;
    follows[i] = (follows[i] == n -> NOBODY : follows[i])
  }
}

/* CompareLogs. Once the leader has heard enough, it no longer matters from whom. */
#ifdef NO_MAJORITY
#define ARE_ENOUGH(some, set) ((some) != 0)
#else
#define ARE_ENOUGH(some, set) IS_MAJORITY(some, set)
#endif
#ifdef NO_INTACT_DISKS
#define COUNTS(n) ONLY(n)
#else
#define COUNTS(n) (intact & ONLY(n))
#endif
inline Compare(self, other) {
  term[self].compared = term[self].compared | ONLY(other);
  term[self].compared_intact = term[self].compared_intact | COUNTS(other);
  if
  :: trusted[other] || (term[self].counted & ~term[self].compared) == 0 ||
     ARE_ENOUGH(term[self].compared_intact, term[self].counted) ->
    term[self].compared = EVERYONE;
    term[self].compared_intact = EVERYONE
  :: else
  fi
}

/* Election::Bid. Nodes are alike, so the first epoch may as well go to node 0. */
#ifdef NO_IN_SYNC_TO_LEAD
#define MAY_BID(n) (epoch < EPOCHS && (epoch > 0 || n == 0))
#else
#define MAY_BID(n) (epoch < EPOCHS && (epoch > 0 || n == 0) && HAS(in_sync, n))
#endif
inline Bid(n) {
  EndTerm(n);
  WriteRoster();
  Learn(n);
  epoch++;
  leader_is_up_to_date = true;
  promised[n] = epoch;
  follows[n] = NOBODY;
  term[n].number = epoch;
  term[n].counted = in_sync;
  Compare(n, n)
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
    :: else -> Compare(l, f)
    fi
  fi
}

/* Leader::BeginEpoch. */
#ifdef NO_COMPARISON
#define HAS_COMPARED(l) true
#else
#define HAS_COMPARED(l) (term[l].compared == EVERYONE)
#endif
inline Begin(l) {
  WriteUnder(l, l);
  Trust(l);
  term[l].has_begun = true;
  term[l].compared = 0;
  term[l].compared_intact = 0;
#ifndef NO_FIRST_BATCH
  log[l] = log[l] | FIRST_BATCH(term[l].number)
#endif
}

/* Clients' work. With no restart left to lose the batch, it may as well be synced at once. */
#ifdef NO_FIRST_BATCH
#define MAY_WORK(l) (term[l].has_begun && log[l] < WORK(term[l].number))
#else
#define MAY_WORK(l) (term[l].committed > 0 && log[l] < WORK(term[l].number))
#endif
inline Work(l) {
  log[l] = log[l] | WORK(term[l].number);
  term[l].is_syncing = restarts < RESTARTS
}
#define SYNCED(n) (term[n].is_syncing -> log[n] - LAST(log[n]) : log[n])

/* FollowerReplicator::Match and SendBatches, with the follower's ack. */
#ifdef NO_REWIND
#define DIVERGES(l, f) false
#else
#define DIVERGES(l, f) ((LAST(log[f]) & ~log[l]) != 0)
#endif
inline Feed(l, f) {
  WriteUnder(l, f);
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
#ifdef NO_CATCHING_UP_TO_BE_INTACT
  intact = intact | ONLY(f);
#endif
  if
  :: term[l].committed > 0 && log[f] >= term[l].committed ->
    Trust(f);
    CatchUp(f)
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
#ifdef NO_LEADERS_OWN_SYNC
  position = log[l];
#else
  position = SYNCED(l);
#endif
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
    CatchUp(l);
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

/* A restart, and the node's enrolling. The leader keeps the acks that it has. */
inline Restart(n) {
  restarts++;
  EndTerm(n);
  holds = BELIEVES(n);
  if
  :: holds -> WriteRoster(); Learn(n)
  :: else
  fi;
  follows[n] = NOBODY;
  for (i : 0 .. NODES - 1) {
    cut_off[i] = (restarts < RESTARTS -> cut_off[i] : 0);
    term[i].is_syncing = term[i].is_syncing && restarts < RESTARTS
  }
#ifndef NO_DISTRUST_AFTER_RESTART
  trusted[n] = false;
#endif
#ifdef NO_EPOCH_FROM_ETCD
  promised[n] = 0
#else
  promised[n] = (holds -> epoch : promised[n])
#endif
}

#define MAY_ROLL_BACK(n, disk) \
  (MAY_LOSE_DISKS && restarts < RESTARTS && (disk) != 0 && (disk) != log[n] && \
   ANOTHER_KEEPS_ITS_DISK(n) && ARE_FEW(rolled_back | ONLY(n), in_sync))
inline RollBack(n, disk) {
  bereft = bereft | ONLY(n);
  rolled_back = rolled_back | ONLY(n);
  intact = intact | ONLY(n);
  log[n] = disk;
  Restart(n)
}

/* An empty directory, or a log that the node has given up to copy it anew, beside its file CLUSTER. */
#define MAY_EMPTY(n) \
  (MAY_LOSE_DISKS && restarts < RESTARTS && (log[n] == 0 || ANOTHER_KEEPS_ITS_DISK(n)))
inline Empty(n) {
  bereft = (log[n] == 0 -> bereft : bereft | ONLY(n));
#ifndef NO_UNMARKING_AN_EMPTY_LOG
  intact = intact & ~ONLY(n);
#endif
  log[n] = 0;
  Restart(n)
}

active [NODES] proctype Node() {
  byte n = _pid;
  do
  :: d_step { BELIEVES(n) && MAY_BID(n) -> Bid(n) }
  :: d_step { term[n].number > 0 && !term[n].has_begun && HAS_COMPARED(n) -> Begin(n) }
  :: d_step { term[n].has_begun && ALL_KNOW_ROSTER(n) -> WriteUnder(n, n); Commit(n) }
  :: d_step { term[n].committed > 0 -> Read(n) }
  :: d_step { MAY_WORK(n) -> Work(n) }
  :: d_step { term[n].is_syncing -> term[n].is_syncing = false }
  :: d_step {  /* Leader::OnSnapshot */
       BELIEVES(n) && term[n].number > 0 && term[n].number == epoch && !leader_is_up_to_date ->
       Learn(n);
       term[n].counted = in_sync;
       leader_is_up_to_date = true
     }
  :: d_step { restarts < RESTARTS -> log[n] = SYNCED(n); Restart(n) }
  :: d_step { MAY_ROLL_BACK(n, log[n] - LAST(log[n])) -> RollBack(n, log[n] - LAST(log[n])) }
  :: d_step { MAY_ROLL_BACK(n, cut_off[n]) -> RollBack(n, cut_off[n]) }
  :: d_step { MAY_EMPTY(n) -> Empty(n) }
  od
}

/* One for each direction between two nodes. */
active [NODES * (NODES - 1)] proctype Link() {
  byte l = _pid % NODES;
  byte f = (l + _pid / NODES) % NODES;
  do
  :: d_step { MAY_FOLLOW(l, f) && MAY_GREET(l, f) -> Greet(l, f) }
  :: d_step { term[l].has_begun && follows[f] == l && MAY_FOLLOW(l, f) -> Feed(l, f) }
  :: d_step { BELIEVES(l) && MAY_PROPOSE(l, f) -> Propose(l, f) }
  od
}

active proctype Etcd() {
  do
  :: d_step {
       proposal != 0 && ARE_FEW(rolled_back, proposal) ->
       in_sync = proposal;
       proposal = 0;
       WriteRoster()
     }
  od
}

#ifdef ETCD_FAILS
/* EndRecovery. */
#if defined(NO_HALTING)
#define HAVE_REPORTED true
#define HAS_REPORTED(n) true
#elif defined(NO_EVERY_MEMBER)
#define HAVE_REPORTED IS_MAJORITY(halted, EVERYONE)
#define HAS_REPORTED(n) HAS(halted, n)
#else
#define HAVE_REPORTED (halted == EVERYONE)
#define HAS_REPORTED(n) true
#endif
#ifdef NO_REFUSING_FORKS
#define HAS_FORKED false
#else
#define HAS_FORKED (wrote_lost && wrote_restored)
#endif
inline Recover() {
  position = 0;
  epoch = 0;
  for (i : 0 .. NODES - 1) {
    epoch = (promised[i] > epoch -> promised[i] : epoch);
    if
    :: HAS_REPORTED(i) && log[i] > position -> position = log[i]; in_sync = ONLY(i)
    :: HAS_REPORTED(i) && log[i] == position -> in_sync = in_sync | ONLY(i)
    :: else
    fi
  }
  stage = RECOVERED;
  WriteRoster();
  knows_lost = 0;
  knows_restored = 0;
  wrote_lost = false;
  wrote_restored = false;
  halted = 0
}

inline Halt(n) {
  EndTerm(n);
  follows[n] = NOBODY;
  halted = halted | ONLY(n)
}

/* Nobody has to notice a restore, and a node that does may be slow to begin the roll call. */
active proctype Operator() {
  do
  :: d_step { stage == BEFORE -> stage = SAVED; saved_epoch = epoch; saved_in_sync = in_sync }
  :: d_step {
       stage == SAVED ->
       if
       :: is_changed -> WriteRoster(); leader_is_up_to_date = was_up_to_date
       :: else
       fi;
       stage = RESTORED;
       is_changed = false;
       was_up_to_date = false;
       epoch = saved_epoch;
       in_sync = saved_in_sync;
       saved_epoch = 0;
       saved_in_sync = 0
     }
  :: d_step { stage == RESTORED && in_sync != 0 -> WriteRoster(); in_sync = 0; epoch = 0 }
  :: d_step { in_sync == 0 -> Halt(0) }
  :: d_step { in_sync == 0 -> Halt(1) }
  :: d_step { in_sync == 0 -> Halt(NODES - 1) }
  :: d_step { in_sync == 0 && HAVE_REPORTED && !HAS_FORKED -> Recover() }
  od
}
#endif

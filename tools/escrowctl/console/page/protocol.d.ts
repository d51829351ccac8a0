// What the page reads of protos/escrow/v1, in Protobuf's JSON form. Only the type checker uses it.

/** JSON carries 64-bit numbers as text. */
export type Int64 = string;

export interface Placement { topic: string; offset: Int64; held: boolean; duplicate: boolean; dropped: boolean }
export interface Decision { outcome: string; decider: string; by: string; decided_at_ms: Int64; reason: string }
export interface Damaged { offset: Int64; detail: string }

export interface Refusal { code: string; message: string }

export interface Message {
  topic: string; body: string; tag: string; keys: string[]; properties: Record<string, string>;
  ordering_key: string; deliver_at_ms: Int64; expires_at_ms: Int64; on_rollback: boolean;
  origin?: { message_id: string; compressed: boolean };
  event?: { source: string; id: string; type: string };
}

export interface StoredMessage { transaction_id: string; part: number; guard: string; message: Message }

export interface Delivery {
  stored: StoredMessage; offset: Int64; released_at_ms: Int64; expires_at_ms: Int64; dead_letter_of?: Placement;
  death?: { cause: string; attempts: number; reason: string };
}

export interface Transaction {
  id: string; state: string; group: string; topics: string[]; messages: number; acks: number;
  prepared_at_ms: Int64; checks: number; wait_reason: string; why: string; next_check_at_ms: Int64;
  decision?: Decision; placements: Placement[]; holds_back: number; branch: string; checks_paused: boolean;
  held: { part: number; behind: string }[];
}

export interface TransactionEvent {
  transaction_id: string; kind: string; at_ms: Int64; by: string; detail: string; decider: string;
}

export interface Fate {
  state: string; why: string; at_ms: Int64; until_ms: Int64; reason: string;
  filter?: { tags?: string; sql?: string; jms?: string };
}

export interface GroupTrace { group: string; now: Fate; earlier: Fate[] }

export interface MessageTrace {
  id: string; message?: Message; state: string; why: string; offset: Int64; groups: GroupTrace[]; groups_omitted: number;
}

export interface TransactionTrace { transaction: Transaction; history: TransactionEvent[]; messages: MessageTrace[] }

export interface Count { group: string; reason: string; transactions: Int64; oldest_prepared_at_ms: Int64; has_checker: boolean }
export interface Conflict { attempt: TransactionEvent; transaction: Transaction; resent_as: string; dismissal?: TransactionEvent }

export interface Branch {
  name: string; state: string; transaction_id: string; group: string; started_at_ms: Int64;
  messages: number; acks: number; why: string; contested: boolean; xid: { global_id: string };
}

export interface ProducerGroup { group: string; undecided: Int64; connected: number; checkers: number; settings: { paused?: boolean } }
export interface Attachment { client: string; connected: boolean; ends_in_ms: number }

export interface Topic {
  name: string; messages: Int64; first_offset: Int64; pending: Int64; held: Int64; queues: number;
  temporary: boolean; owner?: Attachment;
}

export interface Group {
  group: string; topic: string; lag: Int64; leased: Int64; retrying: Int64; unclaimed: Int64;
  next_offset: Int64; by_queue: boolean; activity: { name: string; label: string };
  oldest_unacked_at_ms: Int64; ttl_expired: Int64; temporary: boolean; exclusive: boolean; attached: number; owners: Attachment[];
}

export interface AuditEntry {
  at_ms: Int64; by: string; access_key: string; action: string; detail: string; reason: string;
  targets: string[]; count: Int64;
}

export interface Finding {
  kind: string; severity: string; group: string; topic: string; node: string; oldest_at_ms: Int64;
  summary: string; remedy: string; detail: string;
}

export interface Status {
  storage: { log_bytes: Int64; free_bytes: Int64 };
  findings: Finding[]; findings_omitted: Int64; partial_view: boolean; partial_search: boolean;
  undecided: Int64; version: string; now_ms: Int64; oldest_undecided_at_ms: Int64;
  counters: {
    since_at_ms: Int64; checks: Int64; unknowns: Int64; delivered: Int64; acked: Int64;
    decisions: { committed: Int64; rolled_back: Int64 }[];
  };
}

export interface Reply { error?: Refusal; force_decision?: Responses['ForceDecision']; check_now?: Responses['CheckNow'] }

export interface Paged { next_page_token: string }

/** The response of each call that broker_calls.cc lets through. */
export interface Responses {
  GetConsole: { broker: string; operator_name: string; read_only: boolean };
  GetStatus: Status;
  CountTransactions: Paged & { counts: Count[] };
  ListTransactions: Paged & { transactions: Transaction[]; matches: Int64; listed_at_ms: Int64 };
  Trace: Paged & { transactions: TransactionTrace[] };
  GetTransaction: { transaction: Transaction; history: TransactionEvent[]; messages: StoredMessage[]; damaged: Damaged[] };
  ForceDecision: { repeated: boolean };
  CheckNow: { checkers: number; paused: boolean };
  Settle: { replies: Reply[] };
  ListConflicts: Paged & { conflicts: Conflict[] };
  Resend: { sent: { id: string }; repeated: boolean };
  DismissConflict: { repeated: boolean };
  ListProducerGroups: Paged & { groups: ProducerGroup[] };
  ListBranches: Paged & { branches: Branch[] };
  GetBranch: { branch: Branch };
  ForceBranch: { repeated: boolean };
  ListTopics: Paged & { topics: Topic[] };
  ListGroups: Paged & { groups: Group[] };
  GetQueues: { queues: { offset: Int64; messages: Int64 }[] };
  Read: { deliveries: Delivery[]; damaged: Damaged[]; next_offset: Int64; end_offset: Int64 };
  Skim: Responses['Read'];
  Redrive: { count: number; refusals: { offset: Int64; error: Refusal }[] };
  ListAudit: Paged & { entries: AuditEntry[] };
}

export type ListCall = { [Name in keyof Responses]: Responses[Name] extends Paged ? Name : never }[keyof Responses];

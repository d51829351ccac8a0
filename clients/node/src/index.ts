export { EscrowError, type ErrorCode, type ErrorListener, isOutcomeUnknown } from './base/errors';
export type { TraceContext } from './base/trace';
export type { Event, Message, Messages, Origin, Placement, StoredMessage } from './protocol/message';
export type { CallOptions, CloseOptions, ConnectionOptions, TlsOptions } from './session/options';

export type { Check, Checker, Verdict } from './producer/checks';
export type { ProducerOptions } from './producer/options';
export { type Decided, type LocalWork, Producer, type SendInTransactionOptions, type Sent } from './producer/producer';

export { temporaryTopic } from './consumer/attachment';
export { Consumer } from './consumer/consumer';
export type { Death, Delivery, ReleasedMessage } from './consumer/delivery';
export type {
  ConsumerOptions,
  DamagedMessage,
  Filter,
  MessagesOptions,
  PullOptions,
  ReadOptions,
  ReceiveOptions,
  Start,
  SubscribeOptions,
} from './consumer/options';
export type { Handler, Subscription } from './consumer/subscription';

export { Guard, type Joined } from './guard/guard';
export type { GuardOptions } from './guard/options';
export type { Backlog } from './guard/outbox-table';
export type { Transaction, Work } from './guard/sends';
export type { IfPruned } from './inbox/admission';
export { type Handled, Inbox, type InboxOptions } from './inbox/inbox';

export type { Connection, Database, Dialect, Parameter, Sql, SqlResult } from './sql/database';
export { TransactionHooks } from './sql/hooks';
export type { TableOptions } from './sql/key-table';
export type { Isolation, TransactionOptions } from './sql/transaction';

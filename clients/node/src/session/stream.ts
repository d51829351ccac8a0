import * as grpc from '@grpc/grpc-js';
import { ignore } from '../base/errors';
import { MIB } from '../base/validate';
import { type Fields, clientFrame, serverFrame } from '../protocol/codec';
import type { ClientFrame, ServerFrame } from '../protocol/generated';
import type { Credentials } from './credentials';

const CHANNEL: grpc.ChannelOptions = {
  'grpc.max_receive_message_length': 16 * MIB,
  'grpc-node.flow_control_window': 4 * MIB,
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.enable_channelz': 0,
  // The session repeats requests itself, and knows which of them may have arrived.
  'grpc.enable_retries': 0,
  'grpc.service_config_disable_resolution': 1,
  'grpc.primary_user_agent': 'escrow-node',
};
const PATIENT_PINGS = { 'grpc.keepalive_time_ms': 7000, 'grpc.keepalive_timeout_ms': 8000 };
// With another address to go to, about as long as a cluster takes to replace its leader.
const EAGER_PINGS = { 'grpc.keepalive_time_ms': 1000, 'grpc.keepalive_timeout_ms': 3000 };

export interface StreamListener {
  onFrame(frame: ServerFrame): void;
  onWritable(): void;
  /** Comes once, and last. */
  onEnd(cause: string, unauthenticated: boolean): void;
}

function causeOf({ code, details }: grpc.StatusObject): string {
  if (code === grpc.status.OK) return 'the broker shut down';
  return code === grpc.status.UNIMPLEMENTED ? 'the server is not an Escrow broker' : details;
}

/** One `Broker.Session` call. It has its own channel, so that gRPC's slow back-off never delays a reconnect. */
export class Stream {
  readonly #client: grpc.Client;
  readonly #call: grpc.ClientDuplexStream<Fields<ClientFrame>, ServerFrame>;
  readonly #listener: StreamListener;
  #writing = false;
  #ended = false;

  constructor(address: string, credentials: Credentials, hasAlternative: boolean, listener: StreamListener) {
    this.#listener = listener;
    // With the scheme spelled out, a host named "unix" is still a host.
    this.#client = new grpc.Client(`dns:///${address}`, credentials.channel, {
      ...CHANNEL,
      ...(hasAlternative ? EAGER_PINGS : PATIENT_PINGS),
      ...(credentials.serverName && { 'grpc.ssl_target_name_override': credentials.serverName }),
    });
    this.#call = this.#client
      .makeBidiStreamRequest('/escrow.v1.Broker/Session', clientFrame.encode, serverFrame.decode, credentials.sign())
      .on('data', (frame: ServerFrame) => this.#ended || listener.onFrame(frame))
      .on('error', ignore)
      // Replies that came before the status are still on their way through the stream's buffer.
      .on('status', (status: grpc.StatusObject) =>
        setImmediate(() => this.end(causeOf(status), status.code === grpc.status.UNAUTHENTICATED)),
      );
  }

  /** One frame is written at a time, so that commands gather for the next. */
  get writable(): boolean {
    return !this.#writing && !this.#ended;
  }

  write(frame: Fields<ClientFrame>): void {
    this.#writing = true;
    this.#call.write(frame, () => {
      this.#writing = false;
      if (!this.#ended) this.#listener.onWritable();
    });
  }

  end(cause: string, unauthenticated = false): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#call.cancel();
    this.#client.close();
    this.#listener.onEnd(cause, unauthenticated);
  }
}

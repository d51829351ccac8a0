package session

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"escrow.example/escrow/internal/errs"
)

const maxFrameBytes = 16 << 20

// stream is one Broker.Session call. Each has a connection of its own, so that gRPC's slow back-off
// never delays a reconnect.
type stream struct {
	conn  *grpc.ClientConn
	call  grpc.ClientStream
	cause func() error // Why this side has ended it, if it has.
	heard atomic.Bool
}

func dial(ctx context.Context, address string, options *Options) (*stream, error) {
	st := &stream{cause: func() error { return context.Cause(ctx) }}
	security := insecure.NewCredentials()
	if options.TLS != nil {
		security = credentials.NewTLS(options.TLS)
	}
	var err error
	st.conn, err = grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { // And so no proxy.
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			return watchedConn{conn, &st.heard}, err
		}),
		grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(maxFrameBytes),
		grpc.WithStaticConnWindowSize(maxFrameBytes),
		grpc.WithWriteBufferSize(frameBytes),
		grpc.WithUserAgent("escrow-go"))
	if err != nil {
		return nil, err
	}
	st.call, err = st.conn.NewStream(sign(ctx, options), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true},
		"/escrow.v1.Broker/Session", grpc.ForceCodecV2(bytesCodec{}), grpc.MaxCallRecvMsgSize(maxFrameBytes))
	if err != nil {
		st.close()
		return nil, st.explain(err)
	}
	return st, nil
}

func sign(ctx context.Context, options *Options) context.Context {
	if options.AccessKey == "" {
		return ctx
	}
	text := fmt.Appendf(nil, "%s:%d", options.AccessKey, time.Now().Unix())
	mac := hmac.New(sha256.New, []byte(options.Secret))
	mac.Write(text)
	return metadata.AppendToOutgoingContext(ctx, "authorization", fmt.Sprintf("Escrow-HMAC-SHA256 %s:%x", text, mac.Sum(nil)))
}

func (st *stream) close() { _ = st.conn.Close() }

// A write that fails ends the stream, and read then says why.
func (st *stream) write(frame []byte) { _ = st.call.SendMsg(frame) }

func (st *stream) read() (frame []byte, err error) {
	if err := st.call.RecvMsg(&frame); err != nil {
		return nil, st.explain(err)
	}
	return frame, nil
}

func (st *stream) explain(err error) error {
	switch reported := status.Convert(err); {
	case st.cause() != nil:
		return st.cause()
	case errors.Is(err, io.EOF):
		return errors.New("the broker shut down")
	case reported.Code() == codes.Unauthenticated:
		return errs.New(errs.ErrUnauthenticated, "%s", reported.Message())
	case reported.Code() == codes.Unimplemented:
		return errors.New("the server is not an Escrow broker")
	default:
		return errors.New(reported.Message())
	}
}

// watch asks for a ping when the broker is silent, and returns when it stays so. gRPC's own pings
// come at most every 10 s, which is too slow for a failover.
func (st *stream) watch(ctx context.Context, hasAlternative bool, pings chan<- struct{}) error {
	const step = 500 * time.Millisecond
	pingAfter, giveUpAfter := 7*time.Second, 15*time.Second
	if hasAlternative {
		// About as long as a cluster takes to replace its leader.
		pingAfter, giveUpAfter = time.Second, 4*time.Second
	}
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	// Counting ticks leaves out the time for which this process was frozen.
	for silence := time.Duration(0); silence < giveUpAfter; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if silence += step; st.heard.Swap(false) {
			silence = 0
		}
		if silence == pingAfter {
			select {
			case pings <- struct{}{}:
			default:
			}
		}
	}
	return fmt.Errorf("the broker has been silent for %v", giveUpAfter)
}

// watchedConn notes any sign of life, even in the middle of a large frame.
type watchedConn struct {
	net.Conn
	heard *atomic.Bool
}

func (c watchedConn) Read(b []byte) (int, error) {
	defer c.heard.Store(true)
	return c.Conn.Read(b)
}

// bytesCodec passes frames through, since they are encoded already.
type bytesCodec struct{}

func (bytesCodec) Name() string { return "proto" }

func (bytesCodec) Marshal(frame any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(frame.([]byte))}, nil
}

func (bytesCodec) Unmarshal(data mem.BufferSlice, frame any) error {
	*frame.(*[]byte) = data.Materialize()
	return nil
}

package escrow

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"escrow.example/escrow/internal/errs"
	"escrow.example/escrow/internal/limits"
	"escrow.example/escrow/internal/session"
)

// Config is for a Producer or a Consumer. Brokers and Group are required. Here as in all options, a
// zero value stands for the default.
type Config struct {
	// Brokers has one broker's HOST:PORT, or those of a cluster's nodes. They are tried in turn.
	Brokers []string
	// Group names the instances of one service. Producers of a group answer for each other's
	// transactions. Consumers of a group compete for a topic's messages, and each group gets them all.
	Group string

	// TLS turns encryption on. An empty tls.Config trusts the system's authorities.
	TLS *tls.Config
	// AccessKey and Secret are for a broker with access keys. Space after the secret, such as a file's
	// last newline, is ignored.
	AccessKey, Secret string
	// ClientName is shown to operators as the author of decisions. The default is "host:pid".
	ClientName string

	// ConnectTimeout is how long one address has to answer. The default is 5 s.
	ConnectTimeout time.Duration
	// RequestTimeout bounds each request, reconnects included, whatever its context. The default is 30 s.
	RequestTimeout time.Duration
	// CloseTimeout is how long Close waits for the broker's last answers. The default is 10 s.
	CloseTimeout time.Duration

	// Logger is told of trouble that the client rides out. The default is slog.Default().
	Logger *slog.Logger
	// Propagator carries the trace context from senders to handlers. See package escrowotel.
	Propagator Propagator

	// OnCheck answers a producer's check-backs for halves that were not sent through a Guard. An error
	// or a panic counts as Unknown, and operators see its text. The context ends when the producer closes.
	OnCheck func(context.Context, Check) (Verdict, error)
	// MaxChecks is how many check-backs a producer answers at once, up to 1,024. The default is 8.
	MaxChecks int
	// MaxBufferedBytes bounds a producer's unanswered sends, each of which counts 4 KiB more than its
	// messages. Further sends wait. The default is 64 MiB.
	MaxBufferedBytes int64
}

// complete checks the config, and fills in the defaults.
func (c *Config) complete() error {
	const day, maxKey, maxClientName = 24 * time.Hour, 64, 128
	if len(c.Brokers) == 0 {
		return errs.New(ErrInvalidArgument, "Brokers is empty; give an address such as localhost:8081")
	}
	for _, address := range c.Brokers {
		host, port, _ := net.SplitHostPort(address)
		if number, _ := strconv.ParseUint(port, 10, 64); host == "" || !limits.IsWord(host, "_-.:%") || number < 1 || number > 65535 {
			return errs.New(ErrInvalidArgument, "%q is not a broker address; write HOST:PORT, as in localhost:8081", address)
		}
	}
	c.Secret = strings.TrimRight(c.Secret, " \t\r\n")
	if (c.AccessKey == "") != (c.Secret == "") {
		return errs.New(ErrInvalidArgument, "give AccessKey and Secret together")
	}
	if len(c.AccessKey) > maxKey || !limits.IsWord(c.AccessKey, "_-.") {
		return errs.New(ErrInvalidArgument, "an access key is a name of up to %d letters, digits, '_', '-' and '.'", maxKey)
	}
	if c.ClientName == "" {
		host, _ := os.Hostname()
		c.ClientName = fmt.Sprintf("%s:%d", limits.Truncate(cmp.Or(host, "unknown"), 100), os.Getpid())
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return cmp.Or(
		limits.Name("group", c.Group),
		limits.Text("ClientName", c.ClientName, maxClientName),
		limits.Option("ConnectTimeout", &c.ConnectTimeout, 5*time.Second, time.Millisecond, day),
		limits.Option("RequestTimeout", &c.RequestTimeout, 30*time.Second, time.Millisecond, day),
		limits.Option("CloseTimeout", &c.CloseTimeout, 10*time.Second, time.Millisecond, day),
		limits.Option("MaxChecks", &c.MaxChecks, 8, 1, 1024),
		limits.Option("MaxBufferedBytes", &c.MaxBufferedBytes, 64<<20, 1, 1<<40))
}

func (c *Config) sessionOptions() session.Options {
	return session.Options{
		Brokers: slices.Clone(c.Brokers), TLS: c.TLS.Clone(), AccessKey: c.AccessKey, Secret: c.Secret,
		ConnectTimeout: c.ConnectTimeout, RequestTimeout: c.RequestTimeout,
	}
}

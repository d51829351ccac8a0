package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"database/sql/driver"
	"errors"
	"os"
	"strings"

	"escrow.example/escrow"
	"escrow.example/escrow/escrowotel"
	"escrow.example/escrow/escrowsql"
	"escrow.example/escrow/internal/dburl"
)

type client struct {
	producer     *escrow.Producer
	guard        *escrow.Guard[*sql.Tx]
	subscription *escrow.Subscription
	close        func() error
}

func configOf(c *command) (escrow.Config, error) {
	config := escrow.Config{
		Brokers: c.Brokers, Group: c.Group, RequestTimeout: ms(c.RequestTimeoutMs),
		AccessKey: c.AccessKey, Secret: c.Secret, Propagator: escrowotel.Propagator{},
	}
	if c.CAFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(c.CAFile)
	config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	config.TLS.RootCAs.AppendCertsFromPEM(pem)
	return config, err
}

// connector leads to the database that a context names, or else to its own. Each command may name
// another, and gets a new connection.
type connector struct{ url string }

type databaseKey struct{}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	if c.url == "" {
		c.url, _ = ctx.Value(databaseKey{}).(string)
	}
	if strings.HasSuffix(c.url, "application_name=pooled") {
		c.url += "&default_query_exec_mode=exec"
	}
	source, err := dburl.Parse(c.url)
	if err != nil {
		return nil, err
	}
	db, err := source.Open()
	if err != nil {
		return nil, err
	}
	defer db.Close()
	return db.Driver().Open(source.DSN)
}

func (connector) Driver() driver.Driver { return nil }

var workPool = func() *sql.DB {
	db := sql.OpenDB(connector{})
	db.SetMaxIdleConns(0)
	return db
}()

func (a *adapter) open(ctx context.Context, c *command) error {
	config, err := configOf(c)
	if err != nil {
		return err
	}
	producer, err := escrow.NewProducer(config)
	if err != nil {
		return err
	}
	opened := &client{producer: producer, close: producer.Close}
	if err = producer.Ping(ctx); errors.Is(err, escrow.ErrUnavailable) || errors.Is(err, escrow.ErrOutcomeUnknown) {
		err = nil
	}
	if g := c.Guard; err == nil && g != nil {
		opened.guard, err = escrow.NewGuard(ctx, producer, escrowsql.DatabaseWithConnector(workPool, connector{g.Database}), escrow.GuardOptions{
			Table: g.Table, CreateTables: g.CreateTable, PrepareTimeout: ms(g.PrepareTimeoutMs), LockTimeout: ms(g.LockTimeoutMs),
			Horizon: ms(g.HorizonMs), MaxOutboxMessages: g.MaxOutboxMessages, MaxOutboxBytes: g.MaxOutboxBytes,
		})
	}
	if err != nil {
		_ = producer.Close()
		return err
	}
	a.clients.Store(c.Client, opened)
	return nil
}

func (a *adapter) send(ctx context.Context, c *command, reply fields) error {
	var messages []escrow.Message
	for _, m := range c.Messages {
		messages = append(messages, m.toLibrary())
	}
	sent, err := a.client(c).producer.Send(ctx, messages...)
	reply["id"] = sent.ID
	return err
}

func (a *adapter) transact(ctx context.Context, c *command, reply fields) error {
	isolation := map[string]sql.IsolationLevel{"repeatable_read": sql.LevelRepeatableRead, "serializable": sql.LevelSerializable}[c.Isolation]
	ctx = context.WithValue(ctx, databaseKey{}, c.Database)
	result, err := a.client(c).guard.Run(ctx, a.workOf(ctx, c), escrow.Isolation(isolation))
	reply["id"] = result.ID
	return err
}

func (a *adapter) workOf(ctx context.Context, c *command) escrow.Work[*sql.Tx] {
	return func(tx *sql.Tx, out *escrow.Sender) (err error) {
		for _, s := range c.Steps {
			switch {
			case s.SQL != "":
				_, err = tx.ExecContext(ctx, s.SQL)
			case s.TrySQL != "":
				_, _ = tx.ExecContext(ctx, s.TrySQL)
			case s.Send != nil:
				err = out.Send(ctx, s.Send.toLibrary())
			case s.Hold:
				a.hold(fields{"ref": c.Ref}, nil)
			default:
				err = errors.New(s.Fail)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func (a *adapter) useInbox(ctx context.Context, c *command, reply fields) error {
	ctx = context.WithValue(ctx, databaseKey{}, c.Database)
	inbox, err := escrow.NewInbox(ctx, escrowsql.Database(workPool, ""), escrow.InboxOptions{Group: c.Group, Horizon: ms(c.HorizonMs)})
	switch work := a.workOf(ctx, c); {
	case err != nil:
	case c.Op == "prune_inbox":
		_, err = inbox.Prune(ctx)
	case c.Client != "":
		reply["repeated"], err = inbox.RunGuarded(ctx, a.client(c).guard, a.held(c).delivery, work)
	default:
		reply["repeated"], err = inbox.Run(ctx, a.held(c).delivery, func(tx *sql.Tx) error { return work(tx, nil) })
	}
	return err
}

func (a *adapter) subscribe(ctx context.Context, c *command, reply fields) error {
	config, err := configOf(c)
	if err != nil {
		return err
	}
	consumer, err := escrow.NewConsumer(config)
	if err != nil {
		return err
	}
	options := escrow.SubscribeOptions{
		Concurrency: c.Concurrency, Lease: ms(c.LeaseMs), LeaveUnmatched: c.LeaveUnmatched, ReturnOnDisconnect: c.ReturnOnDisconnect,
		Exclusive: c.Exclusive, Temporary: c.Temporary, Linger: ms(c.LingerMs),
	}
	switch {
	case c.Tags != "":
		options.Filter = escrow.Tags(c.Tags)
	case c.SQL != "":
		options.Filter = escrow.SQL(c.SQL)
	case c.JMS != "":
		options.Filter = escrow.JMS(c.JMS)
	}
	topic := cmp.Or(c.Topic, escrow.TemporaryTopic())
	reply["topic"] = topic
	subscription, err := consumer.Subscribe(ctx, topic, options, a.handlerOf(c))
	if err != nil {
		_ = consumer.Close()
		return err
	}
	a.clients.Store(c.Client, &client{subscription: subscription, close: consumer.Close})
	return nil
}

func (a *adapter) handlerOf(c *command) escrow.Handler {
	return func(ctx context.Context, d *escrow.Delivery) error {
		event := fields{"ref": c.Ref, "id": d.ID(), "attempt": d.Attempt, "delivery_count": d.DeliveryCount, "message": messageOf(d)}
		if current := (escrowotel.Propagator{}).Inject(ctx); current.Parent != "" {
			event["trace"] = trace(current)
		}
		switch resume := a.hold(event, d); resume.Then {
		case "retry":
			return escrow.RetryAfter(ms(resume.DelayMs), nil)
		case "reject":
			return escrow.Reject(errors.New(resume.Reason))
		case "throw":
			panic(resume.Reason)
		}
		return nil
	}
}

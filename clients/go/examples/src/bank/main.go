// Bank moves money from one bank's database to another's, exactly once. Kill any process at any time,
// start it again, and the books balance. It works with the bank example of any other language.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"escrow.example/escrow"
	"escrow.example/escrow/escrowsql"
	"escrow.example/escrow/internal/dburl"
)

const usage = `Usage:
  bank pay URL BROKER        Pay random amounts to the other bank, until killed.
  bank receive URL BROKER    Credit them, until killed.
A URL is postgresql://..., mysql://... or sqlite:PATH. The C++ example opens and audits the banks.
`

const accounts = 10

type bank struct {
	source   dburl.Source
	database escrow.Database[*sql.Tx]
	brokers  []string
}

// Nothing here would stop a transfer from being booked twice.
func (b bank) book(ctx context.Context, tx *sql.Tx, id string, account, amount int) error {
	if _, err := tx.ExecContext(ctx, b.source.Bind("INSERT INTO transfers VALUES ($1, $2)"), id, amount); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, b.source.Bind("UPDATE accounts SET balance = balance + $1 WHERE number = $2"), amount, account)
	return err
}

func (b bank) pay(ctx context.Context) error {
	producer, err := escrow.NewProducer(escrow.Config{Brokers: b.brokers, Group: "paying-bank"})
	if err != nil {
		return err
	}
	defer producer.Close()
	guard, err := escrow.NewGuard(ctx, producer, b.database, escrow.GuardOptions{CreateTables: true})
	if err != nil {
		return err
	}
	for {
		payer, payee, amount := rand.N(accounts), rand.N(accounts), 1+rand.N(100)
		_, err := guard.Run(ctx, func(tx *sql.Tx, out *escrow.Sender) error {
			if err := b.book(ctx, tx, out.ID(), payer, -amount); err != nil {
				return err
			}
			return out.Send(ctx, escrow.Message{Topic: "transfers", Body: []byte(strconv.Itoa(amount)), Keys: []string{strconv.Itoa(payee)}})
		})
		if err != nil {
			return err
		}
		// Customers are slower than this loop, and SQLite has one lock for all who write.
		time.Sleep(rand.N(20 * time.Millisecond))
	}
}

func (b bank) credit(ctx context.Context, tx *sql.Tx, transfer *escrow.Delivery) error {
	if len(transfer.Keys) == 0 {
		return escrow.Reject(errors.New("the transfer names no account"))
	}
	payee, badPayee := strconv.Atoi(transfer.Keys[0])
	amount, badAmount := strconv.Atoi(string(transfer.Body))
	if err := errors.Join(badPayee, badAmount); err != nil {
		return escrow.Reject(err)
	}
	return b.book(ctx, tx, transfer.ID(), payee, amount)
}

func (b bank) receive(ctx context.Context) error {
	const group = "receiving-bank"
	inbox, err := escrow.NewInbox(ctx, b.database, escrow.InboxOptions{Group: group, CreateTables: true})
	if err != nil {
		return err
	}
	consumer, err := escrow.NewConsumer(escrow.Config{Brokers: b.brokers, Group: group})
	if err != nil {
		return err
	}
	defer consumer.Close()
	subscription, err := consumer.Subscribe(ctx, "transfers", escrow.SubscribeOptions{Lease: time.Second}, inbox.Handler(b.credit))
	if err != nil {
		return err
	}
	return subscription.Wait()
}

func run(verb func(bank, context.Context) error, url, broker string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	source, err := dburl.Parse(url)
	if err != nil {
		return err
	}
	db, err := source.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	if err := verb(bank{source, escrowsql.Database(db, source.DSN), []string{broker}}, ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func main() {
	verbs := map[string]func(bank, context.Context) error{"pay": bank.pay, "receive": bank.receive}
	if len(os.Args) != 4 || verbs[os.Args[1]] == nil {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	if err := run(verbs[os.Args[1]], os.Args[2], os.Args[3]); err != nil {
		fmt.Fprintln(os.Stderr, "bank:", err)
		os.Exit(1)
	}
}

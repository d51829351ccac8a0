// Load measures how many transactions a second the library gets through: a half and its commit, as
// `escrow-bench txn` does for C++.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"escrow.example/escrow"
)

var (
	brokers  = flag.String("broker", "127.0.0.1:8081", "HOST:PORT, or several with commas")
	topic    = flag.String("topic", "bench", "the topic to send to")
	inFlight = flag.Int("in-flight", 64, "transactions under way at once")
	size     = flag.Uint("size", 1024, "bytes of each body")
	warmUp   = flag.Duration("warm-up", 2*time.Second, "how long to run before measuring")
	duration = flag.Duration("duration", 5*time.Second, "how long to measure")
)

func measure() (perSecond float64, err error) {
	producer, err := escrow.NewProducer(escrow.Config{Brokers: strings.Split(*brokers, ","), Group: "escrow-bench"})
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	if err := producer.Ping(context.Background()); err != nil {
		return 0, err
	}
	messages := []escrow.Message{{Topic: *topic, Body: make([]byte, *size)}}
	_, _ = rand.Read(messages[0].Body)

	var committed atomic.Int64
	var over atomic.Bool
	var senders errgroup.Group
	for range *inFlight {
		senders.Go(func() error {
			for !over.Load() {
				_, err := producer.SendInTransaction(context.Background(), messages, func(string) (escrow.Verdict, error) { return escrow.Commit, nil })
				if err != nil {
					return err
				}
				committed.Add(1)
			}
			return nil
		})
	}
	time.Sleep(*warmUp)
	began, before := time.Now(), committed.Load()
	time.Sleep(*duration)
	perSecond = float64(committed.Load()-before) / time.Since(began).Seconds()
	over.Store(true)
	return perSecond, senders.Wait()
}

func main() {
	flag.Parse()
	perSecond, err := measure()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.0f transactions/s, with %d in flight and bodies of %d bytes\n", perSecond, *inFlight, *size)
}

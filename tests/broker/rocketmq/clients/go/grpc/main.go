// The shop of ../../shop.h on RocketMQ's gRPC client for Go, with its default settings but one.
package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	"github.com/apache/rocketmq-clients/golang/v5/credentials"

	"escrow.test/rocketmq/shop"
)

var (
	ctx    = context.Background()
	orders = map[string]*rmq.FilterExpression{"orders": rmq.SUB_ALL}
)

func config(consumerGroup string) *rmq.Config {
	return &rmq.Config{
		Endpoint:      shop.Address,
		ConsumerGroup: consumerGroup,
		Credentials:   &credentials.SessionCredentials{},
	}
}

func start(client interface {
	SetRequestTimeout(time.Duration)
	Start() error
}) {
	client.SetRequestTimeout(shop.Timeout)
	shop.Must(client.Start())
}

func order(body string) *rmq.Message {
	message := &rmq.Message{Topic: "orders", Body: []byte(body)}
	message.SetTag("new")
	message.SetKeys("17")
	message.AddProperty("color", "red")
	return message
}

func fieldsOf(message *rmq.MessageView) string {
	keys := strings.Join(message.GetKeys(), " ")
	return fmt.Sprintf("%s %s %s", *message.GetTag(), keys, message.GetProperties()["color"])
}

func check(half *rmq.MessageView) rmq.TransactionResolution {
	return shop.Verdict(half.GetBody(), rmq.COMMIT, rmq.ROLLBACK, rmq.UNKNOWN)
}

func bill(message *rmq.MessageView) rmq.ConsumerResult {
	if shop.Bill(message.GetBody(), fieldsOf(message), message.GetDeliveryAttempt() == 1) {
		return rmq.SUCCESS
	}
	return rmq.FAILURE
}

func startProducer() rmq.Producer {
	producer := shop.Value(rmq.NewProducer(config(""), rmq.WithTopics("orders"),
		rmq.WithTransactionChecker(&rmq.TransactionChecker{Check: check})))
	start(producer)
	return producer
}

func prepare(producer rmq.Producer, body string) (rmq.Transaction, error) {
	transaction := producer.BeginTransaction()
	_, err := producer.SendWithTransaction(ctx, order(body), transaction)
	return transaction, err
}

func auditOne() {
	consumer := shop.Value(rmq.NewSimpleConsumer(config("audit"),
		rmq.WithSimpleAwaitDuration(5*time.Second), rmq.WithSimpleSubscriptionExpressions(orders)))
	start(consumer)
	message := shop.Value(consumer.Receive(ctx, 1, 30*time.Second))[0]
	shop.Must(consumer.Ack(ctx, message))
	fmt.Printf("audited %s: %s\n", message.GetBody(), fieldsOf(message))
}

func main() {
	start(shop.Value(rmq.NewPushConsumer(config("billing"),
		rmq.WithPushSubscriptionExpressions(orders),
		rmq.WithPushMessageListener(&rmq.FuncMessageListener{Consume: bill}))))
	producer := startProducer()
	if shop.Role == "victim" {
		shop.Value(producer.Send(ctx, order("held")))
		shop.Value(prepare(producer, "paid"))
		shop.Value(prepare(producer, "unpaid"))
	} else {
		auditOne()
		shop.Value(producer.Send(ctx, order("flaky")))
		shop.Must(shop.Value(prepare(producer, "committed")).Commit())
		shop.Must(shop.Value(prepare(producer, "rolled back")).RollBack())
		shop.Value(prepare(producer, "late"))
	}
	fmt.Println("prepared")

	<-shop.Restarted
	shop.Retry(func() error {
		transaction, err := prepare(producer, "after")
		if err == nil {
			shop.Must(transaction.Commit())
		}
		return err
	})
	// The first one takes up to 5 minutes to reopen the stream on which checks come.
	startProducer()
	select {}
}

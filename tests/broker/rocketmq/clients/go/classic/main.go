// The shop of ../../shop.h on RocketMQ's classic client for Go. The role "flows" runs flows.go.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"escrow.test/rocketmq/shop"
)

var (
	ctx        = context.Background()
	nameServer = primitive.NewPassthroughResolver([]string{shop.Address})
	instances  atomic.Int32
)

// Clients that share an instance take checks only for the group of the first of them.
func newInstance() string { return fmt.Sprint(os.Getpid(), "-", instances.Add(1)) }

func producerOptions(group string) []producer.Option {
	return []producer.Option{producer.WithNsResolver(nameServer), producer.WithGroupName(group),
		producer.WithInstanceName(newInstance()), producer.WithSendMsgTimeout(shop.Timeout)}
}

func startProducer(options ...producer.Option) rocketmq.Producer {
	sender := shop.Value(rocketmq.NewProducer(append(producerOptions("plain"), options...)...))
	shop.Must(sender.Start())
	return sender
}

type handler func(*primitive.MessageExt) consumer.ConsumeResult

func subscribe(group, topic string, selector consumer.MessageSelector, handle handler,
	options ...consumer.Option) {
	receiver := shop.Value(rocketmq.NewPushConsumer(append(options,
		consumer.WithNsResolver(nameServer), consumer.WithGroupName(group),
		consumer.WithInstance(newInstance()))...))
	shop.Must(receiver.Subscribe(topic, selector,
		func(ctx context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			if concurrent, ok := primitive.GetConcurrentlyCtx(ctx); ok {
				concurrent.DelayLevelWhenNextConsume = 1
			}
			return handle(batch[0]), nil
		}))
	shop.Must(receiver.Start())
}

func order(body string) *primitive.Message {
	message := primitive.NewMessage("orders", []byte(body)).WithTag("new").WithKeys([]string{"17"})
	message.WithProperty("color", "red")
	return message
}

func bill(message *primitive.MessageExt) consumer.ConsumeResult {
	fields := fmt.Sprintf("%s %s %s", message.GetTags(), strings.TrimSpace(message.GetKeys()),
		message.GetProperty("color"))
	if shop.Bill(message.Body, fields, message.ReconsumeTimes == 0) {
		return consumer.ConsumeSuccess
	}
	return consumer.ConsumeRetryLater
}

type listener struct{}

func (listener) ExecuteLocalTransaction(half *primitive.Message) primitive.LocalTransactionState {
	switch string(half.Body) {
	case "committed", "after":
		return primitive.CommitMessageState
	case "rolled back":
		return primitive.RollbackMessageState
	}
	return primitive.UnkonwnState
}

func (listener) CheckLocalTransaction(half *primitive.MessageExt) primitive.LocalTransactionState {
	return shop.Verdict(half.Body,
		primitive.CommitMessageState, primitive.RollbackMessageState, primitive.UnkonwnState)
}

func main() {
	if shop.Role == "flows" {
		runFlows()
		return
	}
	subscribe("billing", "orders", consumer.MessageSelector{}, bill)
	sender := shop.Value(rocketmq.NewTransactionProducer(listener{}, producerOptions("shop")...))
	shop.Must(sender.Start())
	plain, halves := "flaky", []string{"committed", "rolled back", "late"}
	if shop.Role == "victim" {
		plain, halves = "held", []string{"paid", "unpaid"}
	}
	shop.Value(startProducer().SendSync(ctx, order(plain)))
	for _, body := range halves {
		shop.Value(sender.SendMessageInTransaction(ctx, order(body)))
	}
	fmt.Println("prepared")

	<-shop.Restarted
	shop.Retry(func() error {
		_, err := sender.SendMessageInTransaction(ctx, order("after"))
		return err
	})
	select {}
}

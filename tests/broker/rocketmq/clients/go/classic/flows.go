package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"escrow.test/rocketmq/shop"
)

const patience = 60 * time.Second

var everything = consumer.MessageSelector{}

// The bodies that a consumer has been given.
type inbox chan string

func collect(group, topic string, selector consumer.MessageSelector,
	options ...consumer.Option) inbox {
	bodies := make(inbox, 100)
	subscribe(group, topic, selector, func(message *primitive.MessageExt) consumer.ConsumeResult {
		bodies <- string(message.Body)
		return consumer.ConsumeSuccess
	}, options...)
	return bodies
}

func (bodies inbox) take(count int) (taken []string) {
	for len(taken) < count {
		select {
		case body := <-bodies:
			taken = append(taken, body)
		case <-time.After(patience):
			log.Panicf("only %.20q came, of %d", taken, count)
		}
	}
	return taken
}

func expect(actual []string, expected ...string) {
	if !slices.Equal(actual, expected) {
		log.Panicf("got %.20q instead of %.20q", actual, expected)
	}
}

func (bodies inbox) expectInAnyOrder(expected ...string) {
	expect(slices.Sorted(slices.Values(bodies.take(len(expected)))),
		slices.Sorted(slices.Values(expected))...)
}

func everyWayOfSending() {
	message := func(body string) *primitive.Message {
		return primitive.NewMessage("sending", []byte(body))
	}
	compressed := strings.Repeat("large ", 10_000)
	sender := startProducer()
	shop.Value(sender.SendSync(ctx, message("sync")))
	shop.Value(sender.SendSync(ctx, message(compressed)))
	shop.Value(sender.SendSync(ctx, message("batch 1"), message("batch 2")))
	shop.Value(sender.SendSync(ctx, message("delayed").WithDelayTimeLevel(1)))
	shop.Must(sender.SendOneWay(ctx, message("one-way")))
	answered := make(chan error)
	shop.Must(sender.SendAsync(ctx,
		func(_ context.Context, _ *primitive.SendResult, err error) { answered <- err },
		message("async")))
	shop.Must(<-answered)
	collect("sending", "sending", everything).expectInAnyOrder(
		"sync", compressed, "batch 1", "batch 2", "delayed", "one-way", "async")
}

func orderly() {
	sender := startProducer(producer.WithQueueSelector(producer.NewHashQueueSelector()))
	var steps []string
	for step := range 40 {
		steps = append(steps, fmt.Sprint(step))
		shop.Value(sender.SendSync(ctx,
			primitive.NewMessage("orderly", []byte(steps[step])).WithShardingKey("17")))
	}
	bodies := collect("orderly", "orderly", everything, consumer.WithConsumerOrder(true))
	expect(bodies.take(len(steps)), steps...)
}

func broadcast() {
	sender := startProducer()
	news := []string{"a", "b", "c", "d"}
	for _, body := range news {
		shop.Value(sender.SendSync(ctx, primitive.NewMessage("broadcast", []byte(body))))
	}
	for range 2 {
		collect("broadcast", "broadcast", everything,
			consumer.WithConsumerModel(consumer.BroadCasting),
			consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset)).expectInAnyOrder(news...)
	}
}

func filters() {
	// One queue and an orderly consumer, so that what is wrongly let through comes first.
	sender := startProducer(producer.WithQueueSelector(producer.NewHashQueueSelector()))
	for price, tag := range []string{"c", "a", "b"} {
		message := primitive.NewMessage("filters", []byte(tag)).WithTag(tag).WithShardingKey("17")
		message.WithProperty("price", fmt.Sprint(price))
		shop.Value(sender.SendSync(ctx, message))
	}
	inOrder := consumer.WithConsumerOrder(true)
	tags := consumer.MessageSelector{Type: consumer.TAG, Expression: "a || b"}
	expect(collect("by-tag", "filters", tags, inOrder).take(2), "a", "b")
	sql := consumer.MessageSelector{Type: consumer.SQL92, Expression: "price > 1"}
	expect(collect("by-sql", "filters", sql, inOrder).take(1), "b")
}

func deadLetters() {
	// It starts before the first dead letter has made the topic.
	morgue := collect("morgue", "%DLQ%poisoned", everything)
	shop.Value(startProducer().SendSync(ctx, primitive.NewMessage("poison", []byte("bad"))))
	attempts := make(inbox, 100)
	subscribe("poisoned", "poison", everything,
		func(message *primitive.MessageExt) consumer.ConsumeResult {
			attempts <- fmt.Sprint(message.Topic, " ", message.ReconsumeTimes)
			return consumer.ConsumeRetryLater
		}, consumer.WithMaxReconsumeTimes(1))
	expect(attempts.take(2), "poison 0", "poison 1")
	morgue.expectInAnyOrder("bad")
}

func runFlows() {
	var running sync.WaitGroup
	for _, flow := range []func(){everyWayOfSending, orderly, broadcast, filters, deadLetters} {
		running.Add(1)
		go func() {
			flow()
			running.Done()
		}()
	}
	running.Wait()
	fmt.Println("passed")
}

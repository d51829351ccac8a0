// Package shop has what both Go clients need for the story of ../../shop.h.
package shop

import (
	"fmt"
	"log"
	"os"
	"sync"
	"time"
)

// Timeout replaces the clients' 3 seconds for a request, which a busy machine outlasts.
const Timeout = 20 * time.Second

var (
	// Address and Role are the program's arguments.
	Address, Role = os.Args[1], os.Args[2]
	// Restarted is closed once the message "restarted" has come.
	Restarted = make(chan struct{})

	noteRestart = sync.OnceFunc(func() { close(Restarted) })
)

// Must ends the program on an error.
func Must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Value gives a call's result, or ends the program on its error.
func Value[T any](value T, err error) T {
	Must(err)
	return value
}

// Retry repeats a call until the client has connected again.
func Retry(call func() error) {
	for err := call(); err != nil; err = call() {
		log.Print(err)
		time.Sleep(200 * time.Millisecond)
	}
}

// Verdict picks the checker's answer for a half.
func Verdict[T any](body []byte, commit, rollback, unknown T) T {
	if Role == "victim" {
		return unknown
	}
	switch string(body) {
	case "unpaid", "rolled back":
		return rollback
	case "late":
		select {
		case <-Restarted:
		default:
			return unknown
		}
	}
	return commit
}

// Bill handles a delivery, and says whether that succeeded.
func Bill(body []byte, fields string, isFirstAttempt bool) bool {
	if string(body) == "flaky" && isFirstAttempt {
		return false
	}
	fmt.Printf("received %s: %s\n", body, fields)
	if Role == "victim" {
		select {}
	}
	if string(body) == "restarted" {
		noteRestart()
	}
	return true
}

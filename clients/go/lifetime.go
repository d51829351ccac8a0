package escrow

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"escrow.example/escrow/internal/errs"
)

// lifetime closes a client once, and its guards or subscriptions before it.
type lifetime struct {
	once   sync.Once
	result error

	mu       sync.Mutex
	children map[io.Closer]bool
	closing  bool
}

// adopt fails once closing has begun.
func (l *lifetime) adopt(child io.Closer) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing {
		return errs.New(ErrClosed, "the client has been closed; make a new one")
	}
	if l.children == nil {
		l.children = map[io.Closer]bool{}
	}
	l.children[child] = true
	return nil
}

func (l *lifetime) forget(child io.Closer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.children, child)
}

func (l *lifetime) close(timeout time.Duration, closeClient func(context.Context) error) error {
	l.once.Do(func() {
		l.mu.Lock()
		l.closing = true
		children := slices.Collect(maps.Keys(l.children))
		l.mu.Unlock()
		results := make([]error, len(children))
		var closers sync.WaitGroup
		for i, child := range children {
			closers.Go(func() { results[i] = child.Close() })
		}
		closers.Wait()

		ctx, stop := context.WithTimeout(context.Background(), timeout)
		defer stop()
		l.result = errors.Join(append(results, closeClient(ctx))...)
	})
	return l.result
}

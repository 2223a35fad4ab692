package cql

import (
	"context"
	"errors"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/cenkalti/backoff/v5"
)

// attempts is few, so that an outage soon reaches the caller, which reports it
// and decides how long to go on.
const attempts = 4

// retry runs send again after failures that may pass. Every statement that
// goes through it is idempotent.
func (s *Session) retry(ctx context.Context, send func() error) error {
	err := send()
	if err == nil || !Transient(err) {
		return err
	}
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.Multiplier = 30*time.Millisecond, 3
	for range attempts - 1 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause.NextBackOff()):
		}
		s.retries.Add(1)
		if err = send(); err == nil || !Transient(err) {
			break
		}
	}
	return err
}

// Transient reports whether the same request may succeed later with nothing changed.
func Transient(err error) bool {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	switch code(err) {
	case gocql.ErrCodeSyntax, gocql.ErrCodeInvalid, gocql.ErrCodeUnauthorized,
		gocql.ErrCodeCredentials, gocql.ErrCodeConfig, gocql.ErrCodeAlreadyExists:
		return false
	}
	return true
}

// Unauthorized reports whether a request failed for want of a grant.
func Unauthorized(err error) bool { return code(err) == gocql.ErrCodeUnauthorized }

// Invalid reports whether Cassandra refused a statement as such, as it does when a table is missing.
func Invalid(err error) bool { return code(err) == gocql.ErrCodeInvalid }

func code(err error) int {
	if refused, ok := errors.AsType[gocql.RequestError](err); ok {
		return refused.Code()
	}
	return -1
}

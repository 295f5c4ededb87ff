package wire

import (
	"errors"
	"fmt"
	"strings"
)

// Credentials is how a client proves who it is.
type Credentials interface {
	// Name is Pulsar's name for the method, or "" for none.
	Name() string
	// GetData is called for each connection and each challenge.
	GetData() ([]byte, error)
	// Renew drops any data that is kept, because the cluster has refused it.
	Renew()
}

// ErrCredentials means that the cluster does not know who tarry is. Unlike
// ErrDenied it says nothing about a topic, and passes when a token is renewed.
var ErrCredentials = errors.New("the cluster did not accept tarry's credentials")

// Unauthenticated renews auth, which may be nil, and returns the error for a
// broker's refusal of it. What the broker said is left out: it may quote a token.
func Unauthenticated(auth Credentials, said string) error {
	if auth == nil || auth.Name() == "" {
		return fmt.Errorf("%w: none are set", ErrCredentials)
	}
	auth.Renew()
	if strings.Contains(said, "expired") {
		return fmt.Errorf("%w: they have expired", ErrCredentials)
	}
	return fmt.Errorf("%w (method %s)", ErrCredentials, auth.Name())
}

package wire

import (
	"errors"
	"fmt"

	"tarry/internal/wire/pb"
)

// The refusals that callers branch on. Anything else is a passing fault.
var (
	ErrNotFound = errors.New("not found")
	ErrDenied   = errors.New("permission denied")
	ErrBusy     = errors.New("in use")
	ErrRefused  = errors.New("refused") // by a policy or a limit
)

var errClosed = errors.New("closed")

func brokerError(code pb.ServerError, message string) error {
	var kind error
	switch code {
	case pb.ServerError_TopicNotFound, pb.ServerError_SubscriptionNotFound:
		kind = ErrNotFound
	case pb.ServerError_AuthenticationError, pb.ServerError_AuthorizationError:
		kind = ErrDenied
	case pb.ServerError_ConsumerBusy, pb.ServerError_ProducerBusy, pb.ServerError_ProducerFenced:
		kind = ErrBusy
	case pb.ServerError_NotAllowedError, pb.ServerError_QuotaExceededHold, pb.ServerError_QuotaExceededException,
		pb.ServerError_TopicTerminatedError, pb.ServerError_IncompatibleSchema:
		kind = ErrRefused
	default:
		return fmt.Errorf("broker says %v: %s", code, message)
	}
	return fmt.Errorf("%w: broker says %v: %s", kind, code, message)
}

package gateway

import (
	"cmp"
	"fmt"
	"time"

	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// fromClient is the editor of frames on their way to the broker.
func (r *relay) fromClient(dst []byte, f wire.Frame) (_ []byte, replaced bool, _ error) {
	kind := f.Type()
	switch kind {
	case pb.Command_NONE:
		return dst, false, fmt.Errorf("%w command: it has no type", wire.ErrMalformed)
	case pb.Command_ACK, pb.Command_REDELIVER:
		return r.editAck(dst, f, kind)
	case pb.Command_FLOW:
		r.flowing(f)
		return dst, false, nil
	case pb.Command_SEND:
		return r.sending(dst, f)
	case pb.Command_PRODUCER, pb.Command_CLOSE_PRODUCER:
		if r.config.Inbox == nil {
			return dst, false, nil
		}
	case pb.Command_SEEK, pb.Command_LOOKUP, pb.Command_SUBSCRIBE, pb.Command_UNSUBSCRIBE, pb.Command_CLOSE_CONSUMER, pb.Command_AUTH_RESPONSE:
	default:
		return dst, false, nil
	}

	cmd, err := f.Command()
	if err != nil {
		return dst, false, err
	}
	switch kind {
	case pb.Command_LOOKUP:
		return r.lookupAsked(dst, cmd, len(f))
	case pb.Command_SUBSCRIBE:
		return r.subscribing(dst, cmd, len(f))
	case pb.Command_PRODUCER:
		return r.opening(dst, cmd, len(f))
	case pb.Command_CLOSE_PRODUCER:
		dst, replaced = r.closedByClient(dst, cmd)
		return dst, replaced, nil
	case pb.Command_SEEK:
		return r.seeking(dst, cmd)
	case pb.Command_UNSUBSCRIBE:
		err = r.leaving(cmd.GetUnsubscribe().GetConsumerId(), cmd.GetUnsubscribe().GetRequestId())
	case pb.Command_CLOSE_CONSUMER:
		err = r.leaving(cmd.GetCloseConsumer().GetConsumerId(), cmd.GetCloseConsumer().GetRequestId())
	case pb.Command_AUTH_RESPONSE:
		r.hello.AuthData = cmd.GetAuthResponse().GetResponse().GetData()
	}
	return dst, false, err
}

// fromBroker is the editor of frames on their way to the client.
func (r *relay) fromBroker(dst []byte, f wire.Frame) (_ []byte, replaced bool, _ error) {
	kind := f.Type()
	switch kind {
	case pb.Command_MESSAGE:
		return r.deliver(dst, f)
	case pb.Command_SEND_RECEIPT, pb.Command_SEND_ERROR:
		dst, replaced = r.answering(dst, f, kind)
		return dst, replaced, nil
	case pb.Command_PING, pb.Command_PONG: // these come on an idle connection too
		r.ids.age(time.Now())
		return dst, false, nil
	case pb.Command_LOOKUP_RESPONSE, pb.Command_SUCCESS, pb.Command_PRODUCER_SUCCESS, pb.Command_ERROR, pb.Command_ACK_RESPONSE,
		pb.Command_CLOSE_CONSUMER, pb.Command_CLOSE_PRODUCER:
	default:
		return dst, false, nil
	}

	cmd, err := f.Command()
	if err != nil {
		return dst, false, err
	}
	switch kind {
	case pb.Command_LOOKUP_RESPONSE:
		dst, replaced = r.lookupAnswered(dst, cmd)
		return dst, replaced, nil
	case pb.Command_SUCCESS:
		dst, replaced = r.editAnswer(dst, cmd, cmp.Or(cmd.Success, new(pb.Success)).RequestId, true)
		if !replaced { // it may be that of a producer's close
			dst, replaced = r.inTurn(dst, f)
		}
		return dst, replaced, nil
	case pb.Command_PRODUCER_SUCCESS:
		dst, replaced = r.editAnswer(dst, cmd, cmp.Or(cmd.ProducerSuccess, new(pb.ProducerSuccess)).RequestId, true)
		return dst, replaced, nil
	case pb.Command_ERROR:
		dst, replaced = r.editAnswer(dst, cmd, cmp.Or(cmd.Error, new(pb.Error)).RequestId, false)
		return dst, replaced, nil
	case pb.Command_ACK_RESPONSE:
		if a := cmd.GetAckResponse(); a != nil {
			r.answered(a.GetRequestId(), a.Error == nil)
		}
	case pb.Command_CLOSE_CONSUMER:
		if c := cmd.GetCloseConsumer(); c != nil {
			r.left(c.GetConsumerId())
			replaced = unassign(&c.AssignedBrokerUrl, &c.AssignedBrokerUrlTls)
		}
	case pb.Command_CLOSE_PRODUCER:
		if c := cmd.GetCloseProducer(); c != nil {
			replaced = unassign(&c.AssignedBrokerUrl, &c.AssignedBrokerUrlTls)
		}
		if r.closedByBroker(cmd) {
			return dst, true, nil
		}
	}
	if replaced {
		dst = wire.AppendFrame(dst, cmd, nil)
	}
	return dst, replaced, nil
}

// unassign removes the hint of where a topic is moving. Without it the client
// looks the topic up, and is steered through the gateway.
func unassign(url, urlTLS **string) (had bool) {
	had = *url != nil || *urlTLS != nil
	*url, *urlTLS = nil, nil
	return had
}

package gateway_test

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/require"

	"tarry/internal/gateway"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

func answer(request uint64, kind pb.LookupResponse_Kind, url string) *pb.Command {
	return &pb.Command{Type: pb.Command_LOOKUP_RESPONSE.Enum(), LookupResponse: &pb.LookupResponse{
		RequestId: &request, Kind: &kind, BrokerUrl: &url, Authoritative: new(true),
	}}
}

func TestRedirectsAreFollowedWithTheLatestCredentials(t *testing.T) {
	seed, leader, owner := newMock(t), newMock(t), newMock(t)
	g := serve(t, seed.url(), gateway.Config{})
	client, broker := seed.through(g, "")
	client.send(&pb.Command{Type: pb.Command_AUTH_RESPONSE.Enum(), AuthResponse: &pb.AuthResponse{Response: &pb.AuthData{Data: []byte("fresh")}}})
	broker.expect(pb.Command_AUTH_RESPONSE)

	asked := lookup(7)
	asked.Lookup.ListenerName = new("external")
	client.send(asked)
	require.Empty(t, broker.expect(pb.Command_LOOKUP).GetLookup().GetListenerName())
	broker.send(answer(7, pb.LookupResponse_Redirect, leader.url()))

	second, hello := leader.welcome()
	require.Equal(t, "fresh", string(hello.GetAuthData()))
	require.True(t, second.expect(pb.Command_LOOKUP).GetLookup().GetAuthoritative())
	broker.send(ping)
	client.expect(pb.Command_PING) // the redirect holds nothing up
	second.send(answer(7, pb.LookupResponse_Connect, owner.url()))
	second.expectClosed()

	got := client.expect(pb.Command_LOOKUP_RESPONSE).GetLookupResponse()
	require.Equal(t, pb.LookupResponse_Connect, got.GetKind())
	require.EqualValues(t, 7, got.GetRequestId())
	require.True(t, got.GetProxyThroughServiceUrl())
	require.Equal(t, owner.url(), got.GetBrokerUrl())
	owner.through(g, owner.address())
}

func TestALookupThatCannotBeFinishedFailsAlone(t *testing.T) {
	seed, circular := newMock(t), newMock(t)
	client, broker := seed.through(serve(t, seed.url(), gateway.Config{}), "")
	fails := func(first *pb.Command, meanwhile func(), why string) {
		client.send(lookup(1))
		broker.expect(pb.Command_LOOKUP)
		broker.send(first)
		meanwhile()
		got := client.expect(pb.Command_LOOKUP_RESPONSE).GetLookupResponse()
		require.Equal(t, pb.LookupResponse_Failed, got.GetKind())
		require.Equal(t, pb.ServerError_ServiceNotReady, got.GetError())
		require.Contains(t, got.GetMessage(), why)
	}
	redirect := answer(1, pb.LookupResponse_Redirect, circular.url())

	fails(answer(1, pb.LookupResponse_Connect, ""), func() {}, "no pulsar:// address")
	fails(redirect, func() {
		for range 20 {
			next, _ := circular.welcome()
			next.expect(pb.Command_LOOKUP)
			next.send(redirect)
		}
	}, "more than 20 redirects")
	fails(redirect, func() {
		circular.accept().send(&pb.Command{Type: pb.Command_AUTH_CHALLENGE.Enum(), AuthChallenge: &pb.Empty{}})
	}, "several rounds")
}

func TestOnlyBrokersThatTheClusterNamesAreDialled(t *testing.T) {
	seed, owner, stranger := newMock(t), newMock(t), newMock(t)
	g := serve(t, seed.url(), gateway.Config{})
	want := func(m mock) *peer {
		client, broker := seed.through(g, m.address())
		client.send(subscribe("orders"))
		asked := broker.expect(pb.Command_LOOKUP).GetLookup()
		require.Equal(t, "orders", asked.GetTopic())
		broker.send(answer(asked.GetRequestId(), pb.LookupResponse_Connect, owner.url()))
		return client
	}

	client := want(owner) // which no look-up through this gateway has named yet
	broker, hello := owner.welcome()
	require.Nil(t, hello.ProxyToBrokerUrl)
	broker.expect(pb.Command_SUBSCRIBE)
	broker.send(ping)
	client.expect(pb.Command_PING)

	want(stranger).expectClosed()

	// A client cannot vouch for an address by playing the broker's part.
	liar, itsBroker := seed.through(g, "")
	liar.send(answer(1, pb.LookupResponse_Connect, stranger.url()))
	itsBroker.expect(pb.Command_LOOKUP_RESPONSE)
	want(stranger).expectClosed()
	stranger.expectNoDial()
}

func TestABrokerAtTheAdvertisedAddressGetsAnotherName(t *testing.T) {
	seed, owner := newMock(t), newMock(t)
	g := serve(t, seed.url(), gateway.Config{Advertise: owner.address()})
	client, broker := seed.through(g, "")
	client.send(lookup(1))
	broker.expect(pb.Command_LOOKUP)
	broker.send(answer(1, pb.LookupResponse_Connect, owner.url()))

	name := serviceURL(t, client.expect(pb.Command_LOOKUP_RESPONSE).GetLookupResponse().GetBrokerUrl()).Hosts[0]
	require.NotEqual(t, owner.address(), name)
	owner.through(g, name)
}

func TestHintsOfAMoveAreDroppedButAMigrationPasses(t *testing.T) {
	m, elsewhere := newMock(t), newMock(t)
	client, broker := m.through(serve(t, m.url(), gateway.Config{}), "")

	broker.send(&pb.Command{Type: pb.Command_CLOSE_CONSUMER.Enum(), CloseConsumer: &pb.CloseConsumer{ConsumerId: new(uint64(4)), AssignedBrokerUrl: new(elsewhere.url())}})
	consumer := client.expect(pb.Command_CLOSE_CONSUMER).GetCloseConsumer()
	require.EqualValues(t, 4, consumer.GetConsumerId())
	require.Nil(t, consumer.AssignedBrokerUrl)
	broker.send(&pb.Command{Type: pb.Command_CLOSE_PRODUCER.Enum(), CloseProducer: &pb.CloseProducer{AssignedBrokerUrlTls: new(elsewhere.url())}})
	require.Nil(t, client.expect(pb.Command_CLOSE_PRODUCER).GetCloseProducer().AssignedBrokerUrlTls)

	const topicMigrated = 68
	migrated := rawFrame(wire.AppendText(wire.AppendInt(nil, 1, topicMigrated), topicMigrated, wire.AppendText(nil, 3, elsewhere.url())), nil)
	broker.write(migrated)
	require.EqualValues(t, migrated, client.frame())
	elsewhere.expectNoDial()
}

func TestEveryHostOfTheServiceURLIsTried(t *testing.T) {
	// Nothing speaks TLS at down, and nothing else can take its port meanwhile.
	down, up := newMock(t), newMock(t)
	go func() {
		for conn, err := down.Accept(); err == nil; conn, err = down.Accept() {
			conn.Close()
		}
	}()
	certificate := newCertificate(t)
	config := gateway.Config{BrokerTLS: fixed(certificate.trusting())}
	g := serve(t, "pulsar+ssl://"+down.address()+","+up.address(), config)
	for range 2 {
		dial(t, g.address).send(connect(""))
		newPeer(t, tls.Server(up.accept().Conn, certificate.serving()), nil).expect(pb.Command_CONNECT)
	}

	client := dial(t, serve(t, "pulsar+ssl://"+down.address(), config).address)
	client.send(connect(""))
	require.Equal(t, pb.ServerError_ServiceNotReady, client.expect(pb.Command_ERROR).GetError().GetError())
	client.expectClosed()
}

func TestTheGatewayLendsNoCertificate(t *testing.T) {
	m, certificate := newMock(t), newCertificate(t)
	own := certificate.trusting()
	own.Certificates = []tls.Certificate{certificate.pair}
	own.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate.pair, nil }
	dial(t, serve(t, "pulsar+ssl://"+m.address(), gateway.Config{BrokerTLS: fixed(own)}).address).send(connect(""))

	asking := certificate.serving()
	asking.ClientAuth = tls.RequestClientCert
	conn := tls.Server(m.accept().Conn, asking)
	newPeer(t, conn, nil).expect(pb.Command_CONNECT)
	require.Empty(t, conn.ConnectionState().PeerCertificates)
	require.Len(t, own.Certificates, 1, "the caller's config is left alone")
}

func TestAuthenticationInSeveralRoundsPasses(t *testing.T) {
	m := newMock(t)
	client := dial(t, serve(t, m.url(), gateway.Config{}).address)
	client.send(connect(""))
	broker := m.accept()
	broker.expect(pb.Command_CONNECT)
	for _, round := range []string{"one", "two"} {
		challenge := rawFrame(wire.AppendText([]byte{8, 36}, 36, wire.AppendText(nil, 1, round)), nil)
		broker.write(challenge)
		require.EqualValues(t, challenge, client.frame())
		client.send(&pb.Command{Type: pb.Command_AUTH_RESPONSE.Enum(), AuthResponse: &pb.AuthResponse{Response: &pb.AuthData{Data: []byte(round)}}})
		require.Equal(t, round, string(broker.expect(pb.Command_AUTH_RESPONSE).GetAuthResponse().GetResponse().GetData()))
	}
	broker.send(&pb.Command{Type: pb.Command_CONNECTED.Enum(), Connected: &pb.Connected{}})
	client.expect(pb.Command_CONNECTED)
}

// Package peer carries calls between the nodes of a cluster: Go values, as CBOR, over
// gRPC and mutual TLS.
//
// There are no certificates to manage. Each node makes a key when it starts and
// publishes it in the database, and the others accept no key but those.
package peer

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"

	"google.golang.org/grpc/credentials"
)

// An Identity is a node's key, which lives in memory only.
type Identity struct {
	ID          string
	Key         []byte // the public half
	certificate tls.Certificate
}

// NewIdentity makes a key.
func NewIdentity() (*Identity, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the node's key: %w", err)
	}
	var blank x509.Certificate // only the key in it counts
	der, err := x509.CreateCertificate(rand.Reader, &blank, &blank, public, private)
	if err != nil {
		return nil, fmt.Errorf("make the node's certificate: %w", err)
	}
	sum := sha256.Sum256(public)
	return &Identity{hex.EncodeToString(sum[:6]), public, tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}}, nil
}

var errStranger = errors.New("its key is not that of a node of this cluster")

// credentials serve either end. TLS proves that the other holds the key of its
// certificate, and trusts decides on that key in place of a chain.
func (id *Identity) credentials(trusts func(key []byte) bool) credentials.TransportCredentials {
	return credentials.NewTLS(&tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{id.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true,
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); !ok || !trusts(key) {
				return errStranger
			}
			return nil
		},
	})
}

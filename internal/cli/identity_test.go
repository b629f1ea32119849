package cli

import (
	"context"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cubbymq/cubby/internal/server"
)

// guarded-broker [CERT KEY] starts one with access control, and has later commands call it.
// Its root secret is $ROOT.
func guardedBroker(ts *testscript.TestScript, _ bool, args []string) {
	config := brokerIn(ts.MkAbs("guarded-broker"))
	const secret = "the-root-secret-of-the-scripts-0123456789"
	config.RootSecret = secret + "\r" // as from a CRLF file, which must make no difference
	scheme := "http://"
	if len(args) > 0 {
		scheme, config.TLSCert, config.TLSKey = "https://", args[0], args[1]
	}
	broker, err := server.Start(context.Background(), config)
	ts.Check(err)
	ts.Defer(func() { ts.Check(broker.Close()) })
	ts.Setenv("ROOT", secret)
	ts.Setenv("CUBBY_SERVER", scheme+broker.HTTPAddr())
	ts.Setenv("CUBBY_GRPC", broker.GRPCAddr())
}

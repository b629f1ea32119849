package httpapi

import "github.com/cubbymq/cubby/internal/frontend/httpapi/wire"

func (a *api) frontPage(c *call) error {
	if a.console == nil {
		return noRoute(c)
	}
	a.console.ServeHTTP(c.w, c.r)
	return nil
}

func health(*call) (wire.Health, error) {
	return wire.Health{Status: wire.StatusOK}, nil
}

func (a *api) readiness(*call) (wire.Health, error) {
	return wire.Health{Status: wire.StatusOK}, a.broker.Ready()
}

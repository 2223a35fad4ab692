package daemon

import "context"

type checks struct{}

func (d *Daemon) keepChecking(context.Context) {}

func (d *Daemon) awaitOwnLog(ctx context.Context) error { return ctx.Err() }

func (d *Daemon) checkOnce(context.Context) error { return nil }

// Command geotail keeps views of Cassandra time-series tables, from the commit log.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/daemon"
	"github.com/geotail/geotail/internal/doctor"
)

// version is set by the linker.
var version = "dev"

var commands = []func(*app) *cobra.Command{
	initCommand, doctorCommand, runCommand, statusCommand, deadLettersCommand, decodeCommand, schemaCommand,
	backfillCommand, verifyCommand, queryCommand, serveCommand, partitionsCommand, configCommand, versionCommand,
}

// errReported ends the program with status 1, when the output has already said why.
var errReported = errors.New("reported")

// app is what the commands share.
type app struct {
	configPath string
	opened     *daemon.Site
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	a := &app{}
	err := rootCommand(a).ExecuteContext(ctx)
	if a.opened != nil {
		a.opened.Close()
	}
	switch {
	case err == nil:
		return
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		fmt.Fprintln(os.Stderr, "geotail: interrupted")
	case !errors.Is(err, errReported):
		fmt.Fprintln(os.Stderr, "geotail:", err)
	}
	os.Exit(1)
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "geotail",
		Short:         "Keep views of Cassandra time-series tables fresh from the commit log",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.PersistentFlags().StringVarP(&a.configPath, "config", "c", "/etc/geotail/geotail.yaml", "the config `FILE`")
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml") // it fails only for an unknown flag
	for _, command := range commands {
		root.AddCommand(command(a))
	}
	return root
}

func (a *app) config() (*config.Config, error) { return config.Load(a.configPath) }

// site connects to the configured cluster. main closes it.
func (a *app) site(ctx context.Context) (*daemon.Site, error) {
	cfg, err := a.config()
	if err != nil {
		return nil, err
	}
	return a.open(ctx, cfg)
}

func (a *app) open(ctx context.Context, cfg *config.Config) (_ *daemon.Site, err error) {
	if a.opened, err = daemon.Open(ctx, cfg, newLogger(cfg)); err != nil {
		if fix := doctor.ConnectFix(cfg.Cassandra, err); fix != "" {
			err = fmt.Errorf("%w\nFix: %s", err, fix)
		}
	}
	return a.opened, err
}

// newLogger logs to standard error: for people on a terminal, and otherwise as JSON.
func newLogger(cfg *config.Config) *zap.Logger {
	level, _ := zapcore.ParseLevel(cfg.LogLevel) // the config allows only its names
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if isTerminal(os.Stderr) {
		encoder = zapcore.NewConsoleEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level))
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

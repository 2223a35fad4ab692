package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/daemon"
)

func configCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Write or check a config file", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(suggestCommand(a), checkConfigCommand(a))
	return cmd
}

func checkConfigCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Read the config with no server, and print its settings and views as they were understood",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.config()
			if err != nil {
				return err
			}
			if err := daemon.CheckKinds(cfg); err != nil {
				return err
			}
			text, err := cfg.Settings()
			if err != nil {
				return err
			}
			for _, source := range cfg.Sources {
				for _, view := range source.Views {
					text = fmt.Appendf(text, "# %s view %s of %s, by %v and %s\n", view.Kind, view.Name, source.Table, source.Entity, source.Time)
				}
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
}

// connection is what suggest's flags say of the servers. No flag takes a secret, which `ps` would show.
type connection struct {
	host, username, passwordFile, search string
	port                                 int
	useTLS                               bool
	tls                                  config.TLS
}

func suggestCommand(a *app) *cobra.Command {
	var c connection
	cmd := &cobra.Command{
		Use:   "suggest KEYSPACE.TABLE",
		Short: "Print a working config for a table, from the live schema",
		Long: "Print a working config for a table, from the live schema and a sample of its rows.\n" +
			"It connects as the config file says, if there is one; the flags override that.",
		Example: "  geotail config suggest fleet.telemetry --username geotail --password-file /etc/geotail/password --tls-ca /etc/geotail/ca.pem",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := config.ParseTableName(args[0])
			if err != nil {
				return err
			}
			if table.Keyspace == "" {
				return fmt.Errorf("name the keyspace too, as KEYSPACE.%s", table)
			}
			cfg, err := config.LoadSettings(a.configPath)
			if errors.Is(err, fs.ErrNotExist) && !cmd.Flags().Changed("config") && !isLocated(err) {
				cfg, err = config.Default(), nil
			}
			if err == nil {
				err = c.applyTo(cfg)
			}
			if err != nil {
				return err
			}
			site, err := a.open(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			text, err := site.Suggest(cmd.Context(), table)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.host, "host", "", "this machine's node's `ADDRESS` (default 127.0.0.1)")
	flags.IntVar(&c.port, "port", 0, "its CQL `PORT` (default 9042)")
	flags.StringVar(&c.username, "username", "", "the Cassandra `ROLE`")
	flags.StringVar(&c.passwordFile, "password-file", "", "the `FILE` that holds its password")
	flags.BoolVar(&c.useTLS, "tls", false, "use TLS with the system's roots")
	flags.StringVar(&c.tls.CA, "tls-ca", "", "use TLS, and trust the CA in this PEM `FILE`")
	flags.StringVar(&c.tls.Cert, "tls-cert", "", "the client certificate's PEM `FILE`")
	flags.StringVar(&c.tls.Key, "tls-key", "", "the client key's PEM `FILE`")
	flags.StringVar(&c.tls.ServerName, "tls-server-name", "", "the `NAME` in the nodes' certificates, if they lack their addresses")
	flags.StringVar(&c.search, "elasticsearch", "", "add an elasticsearch view at this `URL`")
	cmd.MarkFlagsRequiredTogether("username", "password-file")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

// isLocated tells a problem within a config file, such as a missing password file, from a missing config.
func isLocated(err error) bool {
	_, located := errors.AsType[*config.Error](err)
	return located
}

func (c connection) applyTo(cfg *config.Config) (err error) {
	// The config will be read from another directory than this one.
	for _, path := range []*string{&c.passwordFile, &c.tls.CA, &c.tls.Cert, &c.tls.Key} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return err
			}
		}
	}
	if c.host != "" {
		cfg.Cassandra.Hosts = []string{c.host}
	}
	cfg.Cassandra.Port = cmp.Or(c.port, cfg.Cassandra.Port)
	if c.useTLS || c.tls != (config.TLS{}) {
		cfg.Cassandra.TLS = &c.tls
	}
	if c.search != "" {
		if err := config.CheckSearchAddress(c.search); err != nil {
			return fmt.Errorf("--elasticsearch %w", err)
		}
		cfg.Elasticsearch.Addresses = []string{c.search}
	}
	if c.username != "" {
		cfg.Cassandra.Username = c.username
		cfg.Cassandra.Password, err = config.SecretFromFile(c.passwordFile)
	}
	return err
}

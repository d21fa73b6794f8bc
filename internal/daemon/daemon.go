// Package daemon is what the two daemons' main functions have in common: flags, logging, signals
// and exit codes.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/portdrift/portdrift/internal/text"
	"github.com/portdrift/portdrift/internal/version"
)

// Main parses the command line into flags, and calls run with a context that SIGINT and SIGTERM end.
// If that fails, it prints the error on one line and exits with code 2.
func Main(about string, flags *pflag.FlagSet, run func(context.Context) error) {
	stderr := &logBuffer{out: os.Stderr}
	err := start(about, flags, stderr, run)
	stderr.flush()
	if err != nil {
		// The error is buffered too, so that a blocked stderr cannot prevent the exit.
		fmt.Fprintf(stderr, "%s: %s\n", flags.Name(), text.Line(err.Error()))
		stderr.flush()
		os.Exit(2)
	}
}

func start(about string, flags *pflag.FlagSet, stderr io.Writer, run func(context.Context) error) error {
	var level slog.Level
	flags.TextVar(&level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	showVersion := flags.Bool("version", false, "print the version")
	flags.SetOutput(io.Discard)
	switch err := flags.Parse(os.Args[1:]); {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Printf("%s\n\nFlags:\n%s", about, flags.FlagUsages())
		return nil
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case *showVersion:
		fmt.Println(flags.Name(), version.String())
		return nil
	}
	slog.SetDefault(slog.New(slog.NewJSONHandler(stderr, &slog.HandlerOptions{Level: level})))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return run(ctx)
}

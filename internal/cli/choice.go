package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// choice is a flag that takes one of a few values, in any case.
type choice[T ~string] struct {
	value  *T
	values []T
}

func oneOf[T ~string](value *T, values ...T) pflag.Value { return choice[T]{value, values} }

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Type() string { return "string" }

func (c choice[T]) Set(given string) error {
	at := slices.IndexFunc(c.values, func(value T) bool { return strings.EqualFold(string(value), given) })
	if at < 0 {
		return errors.New("it is not one of " + strings.Join(c.names(), ", "))
	}
	*c.value = c.values[at]
	return nil
}

func (c choice[T]) names() []string { return namesOf(c.values) }

func namesOf[T ~string](values []T) (names []string) {
	for _, value := range values {
		names = append(names, string(value))
	}
	return names
}

// offerChoices lets the shell complete the value of every choice.
func offerChoices(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if c, ok := flag.Value.(interface{ names() []string }); ok {
			// This fails only for a flag that does not exist, or has its completion already.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(c.names(), cobra.ShellCompDirectiveNoFileComp))
		}
	})
	for _, sub := range cmd.Commands() {
		offerChoices(sub)
	}
}

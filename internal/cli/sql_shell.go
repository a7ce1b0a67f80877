package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/query"
)

const shellHelp = `End a statement with a semicolon. Ctrl-C cancels it, and Tab completes a table's name.
  \d, \dt            list the tables
  \d TABLE           list a table's columns
  \format [FORMAT]   show or choose the format: table, json, jsonl or csv
  SET NAME = VALUE;  keep timeoutMs, waitForLatest or asOf for later queries
  SET;               show what is set
  RESET NAME;        forget it, or with ALL, all of them
  \?                 show this
  \q, exit, Ctrl-D   leave
`

// shell is `tarn sql` on a terminal.
type shell struct {
	client  *api.Client
	console *console
	output  sqlOutput
	history *history
	sets    map[string]string // SET statements, by the variable's name in lower case.
	tables  []string          // For completion. Nil until Tab asks, and again after each statement.
}

var errLeave = errors.New("leave the shell")

func (s *shell) run(ctx context.Context) error {
	s.sets = map[string]string{}
	s.console.History = s.history
	s.console.complete = func() []string { return s.tableNames(ctx) }
	s.say(`Type \? for help, and \q to leave.`)
	for text := ""; ; {
		prompt := "tarn> "
		if text != "" {
			prompt = "  ... "
		}
		line, err := s.console.readLine(prompt)
		word := strings.ToLower(strings.TrimRight(strings.TrimSpace(line), "; "))
		switch {
		case errors.Is(err, errInterrupted):
			text, err = "", nil
		case errors.Is(err, errLongLine):
			text = ""
		case errors.Is(err, io.EOF):
			s.say("")
			return nil
		case err != nil:
			return err
		case text == "" && (word == "exit" || word == "quit"):
			return nil
		case text == "" && word == "help":
			err = s.command(ctx, `\?`)
		case strings.HasPrefix(word, `\`) && query.Complete(text+";"): // Not within quotes.
			s.remember(line)
			err = s.command(ctx, line)
		default:
			text, err = s.take(ctx, text+line+"\n")
		}
		if errors.Is(err, errLeave) {
			return nil
		} else if err != nil {
			s.say("Error: " + err.Error())
		}
	}
}

// take runs the statements that have been typed, if the last has ended. It returns what must wait for more.
func (s *shell) take(ctx context.Context, text string) (rest string, _ error) {
	statements := query.Split(text)
	switch {
	case len(text) > query.MaxSQLBytes:
		s.console.dropInput()
		return "", fmt.Errorf("the query is longer than %d bytes", query.MaxSQLBytes)
	case len(statements) == 0:
		return "", nil
	case !query.Complete(text):
		return text, nil
	}
	s.remember(text)
	for _, statement := range statements {
		if err := s.execute(ctx, statement); err != nil {
			return "", err
		}
	}
	return "", nil
}

func (s *shell) remember(text string) {
	if err := s.history.remember(text); err != nil {
		s.say(fmt.Sprintf("The history will not be kept: %v", err))
	}
}

func (s *shell) command(ctx context.Context, line string) error {
	name, argument, _ := strings.Cut(strings.TrimRight(strings.TrimSpace(line), "; "), " ")
	switch argument = strings.TrimSpace(argument); {
	case name == `\q` || name == `\quit`:
		return errLeave
	case name == `\?` || name == `\h` || name == `\help`:
		s.say(strings.TrimSpace(shellHelp))
	case (name == `\d` || name == `\dt`) && argument == "":
		return s.query(ctx, "SHOW TABLES")
	case name == `\d`:
		if !strings.Contains(argument, `"`) {
			argument = `"` + strings.ReplaceAll(argument, ".", `"."`) + `"`
		}
		return s.query(ctx, "DESCRIBE "+argument)
	case name == `\format` && argument == "":
		s.say("The format is " + s.output.format + ".")
	case name == `\format`:
		return s.output.setFormat(argument)
	default:
		return fmt.Errorf(`%s is not a command; \? lists them`, strings.TrimSpace(line))
	}
	return nil
}

func (s *shell) execute(ctx context.Context, statement string) error {
	name, value, isSet := query.ParseSet(statement)
	switch words := strings.Fields(strings.ToLower(statement)); {
	case slices.Equal(words, []string{"set"}):
		if len(s.sets) == 0 {
			s.say("Nothing is set.")
		}
		for _, set := range slices.Sorted(maps.Values(s.sets)) {
			s.say(set)
		}
		return nil
	case slices.Equal(words, []string{"reset", "all"}):
		clear(s.sets)
		return nil
	case len(words) == 2 && words[0] == "reset":
		name = words[1]
	case !isSet:
		return s.query(ctx, statement)
	}
	if known, err := new(query.Variables).Set(name, value); err != nil {
		return err
	} else if !known {
		return fmt.Errorf(`%s is not a variable of tarn's; \? lists them`, name)
	}
	if delete(s.sets, strings.ToLower(name)); value != "" && !strings.EqualFold(value, "default") {
		s.sets[strings.ToLower(name)] = statement + ";"
	}
	return nil
}

func (s *shell) query(ctx context.Context, sql string) error {
	var options []string
	for _, set := range s.sets {
		name, value, _ := query.ParseSet(set)
		options = append(options, name+"="+value)
	}
	ctx, done := s.console.untilInterrupt(ctx)
	defer done()
	start := time.Now()
	s.tables = nil
	fresh, err := s.output.run(ctx, s.client, sql, strings.Join(options, ";"))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	s.say(describeResult(start, time.Now(), fresh))
	return nil
}

func describeResult(start, end time.Time, fresh api.Freshness) string {
	text := fmt.Sprint("Took ", end.Sub(start).Round(100*time.Microsecond), ".")
	if asOf := time.UnixMilli(fresh.AsOfMs); fresh.AsOfMs > 0 {
		text += fmt.Sprintf(" Fresh as of %s UTC, %v ago.", asOf.UTC().Format(time.DateTime), max(0, end.Sub(asOf)).Round(time.Millisecond))
	}
	return strings.TrimSpace(text + " " + describeUnfed(fresh))
}

// describeUnfed names the shards or tables that answered without their hot rows, if there are any.
func describeUnfed(fresh api.Freshness) string {
	names := fresh.CommittedShards
	if len(names) == 0 {
		names = fresh.CommittedOnly
	}
	if len(names) == 0 {
		return ""
	}
	return "Committed rows only: " + plainLine(strings.Join(names, ", ")) + "."
}

// tableNames returns none if the node does not answer soon: the next query will say why.
func (s *shell) tableNames(ctx context.Context) []string {
	if s.tables != nil {
		return s.tables
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if response, err := s.client.Query(ctx, "SHOW TABLES"); err == nil {
		for _, row := range response.ResultTable.Rows {
			if name := sqlCellText(row[0]); !strings.ContainsFunc(name, movesCursor) {
				s.tables = append(s.tables, name)
			}
		}
	}
	return s.tables
}

// say writes a message, which may quote users' data.
func (s *shell) say(text string) { _, _ = fmt.Fprintln(s.console, escapeLines(text)) }

package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tarnstream/tarn/internal/sandbox"
)

func TestDemoPrintsQueriesThatReturnRows(t *testing.T) {
	t.Parallel()
	var stdout transcript
	stop := runInBackground(t, &stdout, new(transcript), "demo", "--listen", "127.0.0.1:0")
	awaitSuccess(t, func() error {
		if !strings.Contains(stdout.String(), "Ctrl-C") {
			return errors.New("the demo printed no guide")
		}
		return nil
	})
	guide := stdout.String()

	queries := regexp.MustCompile(`(?m) sql --server (\S+) "([^"$\\!]+)"$`).FindAllStringSubmatch(guide, -1)
	curl := regexp.MustCompile(`curl -sS (\S+) .* -d '(.+)'`).FindStringSubmatch(guide)
	dataDir := regexp.MustCompile(`(?m)order_items, in (.+)\.$`).FindStringSubmatch(guide)
	if len(queries) != 3 || curl == nil || dataDir == nil {
		t.Fatalf("want three queries, a curl and a directory in:\n%s", guide)
	}
	for _, query := range queries {
		ask := func() string {
			out, err := runToEnd(t, "sql", "--server", query[1], "--format", "json", query[2])
			if rows, parseErr := sandbox.ParseRows(out); err != nil || len(rows) == 0 {
				t.Fatalf("%s gave no rows: %v", query[2], errors.Join(err, parseErr))
			}
			return string(out)
		}
		if first := ask(); strings.Contains(query[2], "status") {
			awaitSuccess(t, func() error {
				if ask() == first {
					return fmt.Errorf("the answer to %s never changes", query[2])
				}
				return nil
			})
		}
	}
	if count := postForNumber(t, curl[1], curl[2]); count == 0 {
		t.Errorf("%s counted no rows", curl[0])
	}

	psql := regexp.MustCompile(`psql (postgres://\S+)`).FindStringSubmatch(guide)
	if psql == nil {
		t.Fatalf("want a psql line in:\n%s", guide)
	}
	conn, err := pgx.Connect(t.Context(), psql[1])
	if err != nil {
		t.Fatal(err)
	}
	var orders int
	if err := errors.Join(conn.QueryRow(t.Context(), "SELECT count(*) FROM orders").Scan(&orders), conn.Close(t.Context())); err != nil || orders == 0 {
		t.Errorf("a PostgreSQL client counted %d rows: %v", orders, err)
	}

	toggles := regexp.MustCompile(`curl -X POST (\S+)`).FindAllStringSubmatch(guide, -1)
	if len(toggles) != 2 {
		t.Fatalf("want two sinks in:\n%s", guide)
	}
	for i, want := range []string{`running +standby`, `spooling`} {
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Post(toggles[i][1], "", nil)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		awaitSuccess(t, func() error {
			out, err := runToEnd(t, "status", "--server", queries[0][1])
			if err == nil && !regexp.MustCompile(`audit.forward +`+want).Match(out) {
				return fmt.Errorf("want %s in:\n%s", want, out)
			}
			return err
		})
	}

	stop()
	if _, err := os.Stat(dataDir[1]); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s outlives the demo: %v", dataDir[1], err)
	}
}

func postForNumber(t *testing.T, url, body string) int64 {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct{ ResultTable struct{ Rows [1][1]int64 } }
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		t.Fatal(err)
	}
	return reply.ResultTable.Rows[0][0]
}

func TestDemoRefusesADataDirectory(t *testing.T) {
	_, err := runToEnd(t, "demo", "--data-dir", t.TempDir())
	if message := fmt.Sprint(err); !strings.Contains(message, "exit status 2") || !strings.Contains(message, "remove --data-dir") {
		t.Errorf("got %v", err)
	}
}

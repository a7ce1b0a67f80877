package sql

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/unit"
)

func TestValidate(t *testing.T) {
	for _, c := range []struct {
		want   string
		change func(*Settings)
	}{
		{"either url", func(s *Settings) { s.File = "a.db" }},
		{"either table or query", func(s *Settings) { s.Query = "SELECT 1" }},
		{"needs a topic", func(s *Settings) { s.Table, s.Query = "", "SELECT 1" }},
		{"SCHEMA.NAME", func(s *Settings) { s.Table = `a."b` }},
		{"for polling", func(s *Settings) { s.Delay = 1 }},
		{"JDBC", func(s *Settings) { s.URL = "jdbc:postgresql://127.0.0.1/shop?password=hunter2" }},
		{"set file", func(s *Settings) { s.URL = "sqlite:///a.db" }},
		{"url must be", func(s *Settings) { s.URL = "postgres://u:hunter2%@127.0.0.1/shop" }},
		{"url must be", func(s *Settings) { s.URL = "mysql://u:12/hunter2@127.0.0.1/shop" }},
		{"url must be", func(s *Settings) { s.URL = "postgres://u:12?hunter2@127.0.0.1/shop" }},
		{"url must be", func(s *Settings) { s.URL = "mysql://u:hunter2@tcp(127.0.0.1:3306)/shop" }},
		{"not a PostgreSQL address", func(s *Settings) { s.URL = "postgres://u:hunter2@127.0.0.1/shop?sslmode=on" }},
		{"no parameters", func(s *Settings) { s.URL = "mysql://u@127.0.0.1/shop?password=hunter2" }},
	} {
		s := DefaultSettings()
		s.URL, s.Table = "postgres://u:hunter2@127.0.0.1/shop", "t"
		if err := s.Validate(); err != nil {
			t.Fatal(err)
		}
		c.change(&s)
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error with %q and no password", err, c.want)
		}
	}
}

func TestSilentServerIsRetriable(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	for _, scheme := range []string{"postgres", "mysql"} {
		s := &site{T: t, Settings: DefaultSettings()}
		s.URL, s.Table, s.Timeout = scheme+"://u:hunter2@"+listener.Addr().String()+"/shop", "t", unit.Duration(20*time.Millisecond)
		if _, err := s.next(); failure.ClassOf(err) != failure.Retriable || !strings.Contains(err.Error(), "no rows came for 20ms") {
			t.Errorf("%s: got %v", scheme, err)
		}
	}
}

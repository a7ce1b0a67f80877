package api

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/deadletter"
)

// maxGroups bounds the memory that causes can take, since they quote the data. Past it, new causes share a group.
const maxGroups = 1000

const otherCauses = "(other causes)"

// ErrorGroups is dead letters by table, stage and cause, the largest group first.
type ErrorGroups struct {
	Groups []ErrorGroup `json:"groups"`
}

// ErrorGroup is the dead letters whose causes differ only in numbers and quoted values.
type ErrorGroup struct {
	Table         string       `json:"table"`
	Stage         string       `json:"stage"`
	Status        string       `json:"status"`
	Cause         string       `json:"cause"`
	Count         int64        `json:"count"`
	FirstFailedAt time.Time    `json:"first_failed_at"`
	LastFailedAt  time.Time    `json:"last_failed_at"`
	Example       ErrorExample `json:"example"`
}

// ErrorExample is a group's first letter by partition and offset.
type ErrorExample struct {
	Place
	Cause string `json:"cause"`
}

type groupKey struct{ table, stage, status, cause string }

type grouper map[groupKey]*ErrorGroup

func (g grouper) add(l *deadletter.Letter) error {
	key := groupKey{l.Table, l.Stage, string(l.Status), generalize(l.Cause)}
	if g[key] == nil && len(g) >= maxGroups {
		key.cause = otherCauses
	}
	example := ErrorExample{placeOf(l), l.Cause}
	group := g[key]
	if group == nil {
		group = &ErrorGroup{Table: key.table, Stage: key.stage, Status: key.status, Cause: key.cause, FirstFailedAt: l.FailedAt, Example: example}
		g[key] = group
	}
	group.Count++
	if l.FailedAt.Before(group.FirstFailedAt) {
		group.FirstFailedAt = l.FailedAt
	}
	if l.FailedAt.After(group.LastFailedAt) {
		group.LastFailedAt = l.FailedAt
	}
	if example.compare(group.Example.Place) < 0 {
		group.Example = example
	}
	return nil
}

func (g grouper) sorted() ErrorGroups {
	groups := make([]ErrorGroup, 0, len(g))
	for _, group := range g {
		groups = append(groups, *group)
	}
	slices.SortFunc(groups, func(a, b ErrorGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Cause, b.Cause),
			cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Status, b.Status))
	})
	return ErrorGroups{groups}
}

const quoted = `"(?:[^"\\]|\\.)*"`

// varying matches what differs between like causes. It also matches the names of columns and servers, as its one group, to keep them whole.
var varying = regexp.MustCompile(`(\b(?:column|field|for) ` + quoted + `|` + quoted + `, which table\.order|://[^\s/"]+)|` + quoted +
	`|\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b|\b0x[0-9a-fA-F]+\b|-?\b[0-9][0-9.,:]*[0-9][a-zµ]*\b|-?\b[0-9][a-zµ]*\b`)

// generalize turns a cause's numbers and ids into N, and its quoted values into "...".
func generalize(cause string) string {
	var general strings.Builder
	end := 0
	for _, at := range varying.FindAllStringSubmatchIndex(cause, -1) {
		if isName := at[2] >= 0; isName {
			continue
		}
		general.WriteString(cause[end:at[0]])
		if end = at[1]; cause[at[0]] == '"' {
			general.WriteString(`"..."`)
		} else {
			general.WriteString("N")
		}
	}
	return general.String() + cause[end:]
}

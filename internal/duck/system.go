package duck

import "fmt"

// SystemSchema holds the views that describe the tables. DuckDB keeps the usual names of such schemas for itself.
const SystemSchema = "tarn_system"

// Listing is a small table that is given whole.
type Listing struct {
	// SQL is trusted, and reads Rows under the name source.
	SQL string
	// Rows is a JSON array of objects, and Shape a JSON object with the type of each of their members.
	Rows, Shape string
}

// BindListing makes l the table of that name, in SystemSchema if it is qualified and else beside the others.
func (s *Session) BindListing(name string, qualified bool, l Listing) error {
	key, target, sql := Fold(name), QuoteName(name), l.SQL
	if qualified {
		key, target = "\x00"+key, s.catalog+"."+SystemSchema+"."+target
	}
	if l.Shape != "" {
		sql = fmt.Sprintf("WITH source AS (SELECT unnest(from_json(%s, %s), max_depth := 2)) %s", quoteText(l.Rows), quoteText("["+l.Shape+"]"), sql)
	}
	v := s.view(key)
	if v.listing = target; sql == v.sql {
		return nil
	}
	v.sql = ""
	err := s.alter(fmt.Sprintf("CREATE SCHEMA IF NOT EXISTS %s.%s; CREATE OR REPLACE VIEW %s AS %s", s.catalog, SystemSchema, target, sql))
	if err == nil {
		v.sql = sql
	}
	return err
}

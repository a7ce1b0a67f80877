package duck

import "regexp"

var macroWord = regexp.MustCompile(`\w+`)

// MacroCopies returns, for each macro, the most times that it repeats one of its arguments.
func (s *Session) MacroCopies() (map[string]int, error) {
	if known := s.db.macroCopies.Load(); known != nil {
		return *known, nil
	}
	rows, err := s.Query("SELECT lower(function_name), unnest(parameters), macro_definition FROM duckdb_functions() WHERE function_type = 'macro'")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all, err := rows.All()
	if err != nil {
		return nil, err
	}
	copies := map[string]int{}
	for _, row := range all {
		name, n := row[0].(string), 0
		for _, word := range macroWord.FindAllString(row[2].(string), -1) {
			if word == row[1] {
				n++
			}
		}
		copies[name] = max(copies[name], n)
	}
	s.db.macroCopies.Store(&copies)
	return copies, nil
}
